"""From observations to cameras and bodies. Nothing here sees a pixel."""
