//! What conversations are doing at one moment. That a transcript grows counts for nothing here.

use std::collections::HashMap;

use grid_control::status::{self, Evidence};
use grid_model::report::word;
use grid_transcripts::{Homes, Registry, Turn};
use jiff::Timestamp;
use serde::Serialize;

use crate::owners::{Owners, View};
use crate::reply::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RuntimeState {
    Persisted,
    Idle,
    Busy,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Activity {
    #[serde(flatten)]
    key: Key,
    pub presence: &'static str,
    pub turn: Turn,
    evidence: Grounds,
    #[serde(skip_serializing_if = "Option::is_none")]
    execution: Option<View>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Grounds {
    source: &'static str,
    native_state: Option<String>,
    observed_at_ms: i64,
    harness_version: Option<String>,
}

impl Activity {
    /// Takes on what has been seen later, and says whether more than the time differs.
    pub(crate) fn update(&mut self, later: Self) -> bool {
        self.evidence.observed_at_ms = later.evidence.observed_at_ms;
        std::mem::replace(self, later) != *self
    }

    pub(crate) fn key(&self) -> &Key {
        &self.key
    }
}

/// One look at the station and at each registry, for any number of conversations.
pub(crate) struct Sample {
    views: HashMap<Key, View>,
    unowned: View,
    registries: HashMap<Homes, Registry>,
    at_ms: i64,
    /// Whether the client has asked for the execution view.
    shows_views: bool,
}

impl Sample {
    pub(crate) fn take(
        owners: &mut Owners,
        keys: impl Iterator<Item = Key>,
        shows_views: bool,
    ) -> Self {
        Self {
            views: owners.views(keys),
            unowned: owners.unowned(),
            registries: HashMap::new(),
            at_ms: Timestamp::now().as_millisecond(),
            shows_views,
        }
    }

    fn view(&self, key: &Key) -> &View {
        self.views.get(key).unwrap_or(&self.unowned)
    }

    fn shown(&self, key: &Key) -> Option<View> {
        self.shows_views.then(|| self.view(key).clone())
    }

    pub(crate) fn state(&self, key: &Key) -> (RuntimeState, Option<View>) {
        let execution = &self.view(key).execution;
        let state = match (execution.evidence, execution.activity) {
            // A question comes in the middle of a turn.
            (Evidence::Live, status::Activity::Working | status::Activity::NeedsInput) => {
                RuntimeState::Busy
            }
            (Evidence::Live, _) => RuntimeState::Idle,
            _ => RuntimeState::Persisted,
        };
        (state, self.shown(key))
    }

    pub(crate) fn activity(&mut self, key: Key, homes: &Homes) -> Activity {
        if !self.registries.contains_key(homes) {
            self.registries.insert(homes.clone(), Registry::read(homes));
        }
        let execution = &self.view(&key).execution;
        let grounds = |source, native_state, harness_version| Grounds {
            source,
            native_state,
            observed_at_ms: self.at_ms,
            harness_version,
        };
        let supervised = |state| grounds("grid_supervisor", Some(state), None);
        let sighting = self.registries[homes].find(key.harness, &key.session_id).cloned();
        let (presence, turn, evidence) = match (execution.evidence, sighting) {
            (Evidence::Live, _) => {
                let turn = match execution.activity {
                    status::Activity::Working => Turn::Working,
                    status::Activity::Idle => Turn::Idle,
                    status::Activity::NeedsInput => Turn::NeedsInput,
                    status::Activity::Unverifiable => Turn::Unknown,
                };
                ("running", turn, supervised(word(execution.activity)))
            }
            (_, Some(seen)) => {
                ("running", seen.turn, grounds(seen.source, seen.native_state, seen.version))
            }
            (Evidence::None, None) => ("persisted", Turn::Unknown, grounds("none", None, None)),
            (other, None) => ("persisted", Turn::Unknown, supervised(word(other))),
        };
        Activity { execution: self.shown(&key), key, presence, turn, evidence }
    }
}
