"""The face's shapes, rendered faces, and the regressor from landmarks to expressions."""
