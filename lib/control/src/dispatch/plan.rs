//! How many beads a pass may start.

/// How far one of the dispatcher's own beads has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    /// It will need a slot, and has none yet.
    Preparing,
    Working,
    Landing,
}

pub(super) struct Snapshot {
    pub(super) limit: usize,
    pub(super) free_slots: usize,
    pub(super) stages: Vec<Stage>,
}

impl Snapshot {
    /// Landing holds no slot, so it has a bound of its own: a slow verify must not pile up.
    pub(super) fn room(&self) -> usize {
        let preparing = self.stages.iter().filter(|stage| **stage == Stage::Preparing).count();
        self.free_slots
            .saturating_sub(preparing)
            .min((2 * self.limit).saturating_sub(self.stages.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::Stage::*;
    use super::*;

    #[test]
    fn room_is_what_slots_and_landings_leave() {
        let room = |free_slots, stages: &[Stage]| {
            Snapshot { limit: 2, free_slots, stages: stages.into() }.room()
        };
        assert_eq!(room(2, &[]), 2);
        assert_eq!(room(0, &[]), 0, "other callers hold the slots");
        assert_eq!(room(1, &[Preparing, Working]), 0);
        assert_eq!(room(2, &[Landing, Landing]), 2);
        assert_eq!(room(2, &[Landing, Landing, Landing]), 1);
    }
}
