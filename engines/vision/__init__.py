"""What runs on pictures: detectors, landmarks, hands, silhouettes, lines and the field of view."""
