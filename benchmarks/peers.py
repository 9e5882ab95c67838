"""The Python peers, each written as a practised user would. They read and write tables with kaldi_native_io."""

import sys
import time

import kaldi_native_io as kaldi
import numpy as np


def vectors(path):
    with kaldi.SequentialFloatVectorReader(f"ark:{path}") as reader:
        return np.array([np.array(vector) for _, vector in reader])


def speech_features(wav_scp, out):
    import python_speech_features as psf
    import soundfile
    from scipy.signal import lfilter

    with open(wav_scp) as lines, kaldi.FloatMatrixWriter(f"ark:{out}") as writer:
        for key, path in map(str.split, lines):
            cepstra = psf.mfcc(
                *soundfile.read(path), nfilt=24, nfft=256, lowfreq=100, highfreq=3800, winfunc=np.hamming
            )
            filtered = lfilter([0.2, 0.1, 0, -0.1, -0.2], [1, -0.98], cepstra[:, 1:], axis=0)
            deltas = psf.delta(filtered, 2)
            frames = np.hstack([filtered, deltas, psf.delta(deltas, 2)])[
                cepstra[:, 0] > np.percentile(cepstra[:, 0], 99) - 8
            ]
            writer.write(key, ((frames - frames.mean(axis=0)) / frames.std(axis=0)).astype("f4"))


def sklearn_statistics(ubm, scp, out, order):
    """In float32 and in blocks, with the diagonal form, which is its fastest for a tied diagonal too."""
    from sklearn.mixture import GaussianMixture

    stored = np.load(ubm)
    mixture = GaussianMixture(len(stored["weights"]), covariance_type="diag")
    mixture.weights_, mixture.means_ = stored["weights"].astype("f4"), stored["means"].astype("f4")
    mixture.precisions_cholesky_ = np.broadcast_to(stored["variances"] ** -0.5, mixture.means_.shape).astype("f4")
    block, results, started = max((1 << 20) // len(mixture.means_), 256), [], time.perf_counter()
    with kaldi.SequentialFloatMatrixReader(f"scp:{scp}") as reader:
        for _, frames in reader:
            terms = np.hstack([np.ones((len(frames), 1), "f4"), frames[:, : int(order) * frames.shape[1]]])
            spans = [slice(start, start + block) for start in range(0, len(frames), block)]
            results.append(sum(mixture.predict_proba(frames[span]).T @ terms[span] for span in spans))
    np.save(out, results)
    print(time.perf_counter() - started)


def svc_models(background, enrolment, out):
    """One Gram matrix, then scikit-learn's SVC on it for each model."""
    import sklearn
    from sklearn.svm import SVC

    sklearn.set_config(assume_finite=True)
    negatives = vectors(background)
    centre = negatives.mean(axis=0)
    negatives -= centre
    scale = np.sqrt(np.vecdot(negatives, negatives).mean())
    negatives /= scale
    positives = (vectors(enrolment) - centre) / scale
    count, cross = len(negatives), positives @ negatives.T
    gram, labels = np.pad((negatives @ negatives.T).astype(float), (0, 1)), np.r_[-np.ones(count), 1]
    duals, biases = np.zeros((len(positives), count + 1), "f4"), np.zeros(len(positives))
    for model, positive in enumerate(positives):
        gram[-1] = gram[:, -1] = np.append(cross[model], positive @ positive)
        svm = SVC(C=100, kernel="precomputed").fit(gram, labels)
        duals[model, svm.support_], biases[model] = svm.dual_coef_[0], svm.intercept_[0]
    weights = (duals[:, :-1] @ negatives + duals[:, -1:] * positives) / scale
    np.save(out, np.c_[weights, biases - weights @ centre])


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
