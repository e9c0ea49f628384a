"""The open engine, which needs no login: regressors on landmarks, then the fitter."""
