"""Filling the frames in which a person was hidden, or which were not looked at."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...scene.arrays import Array
from ...scene.body_track import BodyTrack

MAX_GAP_S = 1.6
"""The longest gap that is filled."""
UNSEEN_TRUST = 0.05


class Gaps(NamedTuple):
    """The frames in which a track has a row: those in which it was seen, and the short gaps between."""

    frame: Array
    time_s: Array
    before: Array
    after: Array
    """The sightings on either side of each frame."""
    share: Array
    """How far each frame is from the one to the other."""
    in_view: Array
    """Whether the person was seen, or would have been had the frame been looked at."""

    @classmethod
    def of(cls, seen_frames: Array, frame_time_s: Array, skipped_s: float) -> "Gaps":
        """The frames of a gap shorter than `skipped_s` were not looked at."""
        frames = np.arange(seen_frames[0], seen_frames[-1] + 1)
        after = np.searchsorted(seen_frames, frames)
        before = after - (seen_frames[after] != frames)
        start_s = frame_time_s[seen_frames[before]]
        gaps_s = frame_time_s[seen_frames[after]] - start_s
        share = ((frame_time_s[frames] - start_s) / gaps_s.clip(1e-6)).clip(0, 1)
        in_view = (before == after) | (gaps_s < skipped_s)
        columns = frames, frame_time_s[frames], before, after, share, in_view
        return cls(*(column[gaps_s <= MAX_GAP_S] for column in columns))

    def filled(self, track: BodyTrack) -> BodyTrack:
        """A row for each frame, blended from the track's. Its rotations are not yet orthonormal."""
        share = self.share
        filled = track.mapped(lambda values: (values[self.before].T * (1 - share) + values[self.after].T * share).T)
        for values in (filled.visibility, filled.confidence, filled.refined, *filled.parts.values()):
            values[~self.in_view] = 0
        if filled.evidence:
            filled.evidence.ray_weights[self.before != self.after] = 0
            filled.evidence.position_weights[self.before != self.after] = 0
        filled.trust[:] = np.minimum(track.trust[self.before], track.trust[self.after])
        filled.trust[~self.in_view] = UNSEEN_TRUST
        return replace(filled, frame=self.frame, time_s=self.time_s)
