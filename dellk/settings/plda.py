"""Settings of projections and PLDA."""

from dellk.settings.base import Settings, setting

LONGEST = 4096  # dimensions of the vectors whose covariance is formed


class ProjectionSettings(Settings):
    pca_dim: int = setting(0, "Keep this many principal components; 0 for no PCA.", high=LONGEST)
    lda_dim: int = setting(0, "Then keep this many discriminant directions; 0 for no LDA.", high=LONGEST)
    at_most: bool = setting(False, "Accept too little data for --pca-dim or --lda-dim, and keep what there is.")
    shrinkage: float = setting(1.0, "Strength of the priors of LDA and whitening; 0 for none.", high=1e6)
    whiten: bool = setting(False, "Then make the covariance of the vectors the identity.")
    normalise_length: bool = setting(True, "Last, scale each vector to the square root of its dimension.")


class PldaSettings(Settings):
    num_em_iters: int = setting(10, "EM steps.", low=1, high=10_000)
    shrinkage: float = setting(1.0, "Strength of the priors, which fade with more data; 0 for none.", high=1e6)
    normalise_length: bool = setting(True, "Score vectors at the length that the model expects, as Kaldi does.")


class PldaAdaptationSettings(Settings):
    within_covar_scale: float = setting(0.3, "Fraction of the excess variance put within speakers.", high=100)
    between_covar_scale: float = setting(0.7, "Fraction of the excess variance put between speakers.", high=100)
    mean_diff_scale: float = setting(1.0, "Weight of the shift of the mean in that variance.", high=100)
