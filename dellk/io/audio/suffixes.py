"""What audio files are called. Decoding never goes by these; they serve to find audio among other files."""

_NAMES = """3g2 3ga 3gp 3gpp aac ac3 aif aifc aiff amr ape asf au avi awb caf dss flac flv gsm m4a m4b m4v mka mkv mov
mp2 mp3 mp4 mpeg mpg mpga nist oga ogg opus rf64 snd sph spx tta w64 wav wave weba webm wma wmv wv wv1 wv2"""
AUDIO_SUFFIXES = {"." + name for name in _NAMES.split()}


def take_name(path: str) -> str:
    """What x.WAV shares with its conversions, x.flac and x.WAV.wav."""
    stem, dot, suffix = path.rpartition(".")
    return take_name(stem) if dot + suffix.lower() in AUDIO_SUFFIXES else path
