//! What conversations are doing at one moment.
//!
//! The evidence is grid's supervisors and the agents' own registries. A growing transcript is none.

use std::collections::HashMap;

use grid_model::report::word;
use grid_status::Evidence;
use grid_transcripts::{Homes, Registry, TurnState};
use jiff::Timestamp;
use serde::Serialize;

use crate::owners::{ConversationKey, ExecutionView, Owners};

/// The state of the agent that grid supervises for a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RuntimeState {
    /// There is no such agent.
    Persisted,
    Idle,
    Busy,
}

/// Whether any process has a conversation open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Persisted,
    Running,
}

/// What one conversation is doing, whether or not grid started its agent.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Activity {
    #[serde(flatten)]
    key: ConversationKey,
    pub presence: Presence,
    pub turn: TurnState,
    evidence: ActivityEvidence,
    #[serde(skip_serializing_if = "Option::is_none")]
    execution: Option<ExecutionView>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct ActivityEvidence {
    source: &'static str,
    /// The source's own word for the state.
    native_state: Option<String>,
    observed_at_ms: i64,
    harness_version: Option<String>,
}

impl Activity {
    /// Replaces this activity by a later observation. Returns whether more than the time has changed.
    pub(crate) fn update(&mut self, later: Self) -> bool {
        self.evidence.observed_at_ms = later.evidence.observed_at_ms;
        let has_changed = *self != later;
        *self = later;
        has_changed
    }

    pub(crate) fn key(&self) -> &ConversationKey {
        &self.key
    }
}

/// What a client that follows a conversation is told about its agent.
#[derive(Clone, PartialEq)]
pub(crate) struct RuntimeStatus {
    pub(crate) state: RuntimeState,
    pub(crate) execution: Option<ExecutionView>,
}

/// One reading of each station and each registry, shared by any number of conversations.
pub(crate) struct Sample {
    views: HashMap<ConversationKey, ExecutionView>,
    unowned_view: ExecutionView,
    /// Each registry is read when it is first needed.
    registries: HashMap<Homes, Registry>,
    taken_at_ms: i64,
    /// Whether the client has asked for execution views.
    shows_execution_view: bool,
}

impl Sample {
    pub(crate) fn take(
        owners: &mut Owners,
        keys: impl Iterator<Item = ConversationKey>,
        shows_execution_view: bool,
    ) -> Self {
        Self {
            views: owners.views(keys),
            unowned_view: owners.unowned_view(),
            registries: HashMap::new(),
            taken_at_ms: Timestamp::now().as_millisecond(),
            shows_execution_view,
        }
    }

    fn view(&self, key: &ConversationKey) -> &ExecutionView {
        self.views.get(key).unwrap_or(&self.unowned_view)
    }

    fn view_for_client(&self, key: &ConversationKey) -> Option<ExecutionView> {
        self.shows_execution_view.then(|| self.view(key).clone())
    }

    pub(crate) fn runtime_status(&self, key: &ConversationKey) -> RuntimeStatus {
        let execution = &self.view(key).execution;
        let state = match (execution.evidence, execution.activity) {
            // An agent that waits for an answer is in the middle of a turn.
            (
                Evidence::Live,
                grid_status::Activity::Working | grid_status::Activity::NeedsInput,
            ) => RuntimeState::Busy,
            (Evidence::Live, _) => RuntimeState::Idle,
            _ => RuntimeState::Persisted,
        };
        RuntimeStatus { state, execution: self.view_for_client(key) }
    }

    /// A live supervisor is believed first, then the agent's registry, and then grid's past records.
    pub(crate) fn activity(&mut self, key: ConversationKey, homes: &Homes) -> Activity {
        if !self.registries.contains_key(homes) {
            self.registries.insert(homes.clone(), Registry::read(homes));
        }
        let execution = &self.view(&key).execution;
        let mut presence = Presence::Persisted;
        let mut turn = TurnState::Unknown;
        let mut evidence = ActivityEvidence {
            source: "none",
            native_state: None,
            observed_at_ms: self.taken_at_ms,
            harness_version: None,
        };
        if execution.evidence == Evidence::Live {
            presence = Presence::Running;
            turn = turn_of(execution.activity);
            evidence.source = "grid_supervisor";
            evidence.native_state = Some(word(execution.activity));
        } else if let Some(process) = self.registries[homes].find(key.harness, &key.session_id) {
            presence = Presence::Running;
            turn = process.turn;
            evidence.source = process.source;
            evidence.native_state = process.native_state.clone();
            evidence.harness_version = process.version.clone();
        } else if execution.evidence != Evidence::None {
            evidence.source = "grid_supervisor";
            evidence.native_state = Some(word(execution.evidence));
        }
        Activity { execution: self.view_for_client(&key), key, presence, turn, evidence }
    }
}

fn turn_of(activity: grid_status::Activity) -> TurnState {
    match activity {
        grid_status::Activity::Working => TurnState::Working,
        grid_status::Activity::Idle => TurnState::Idle,
        grid_status::Activity::NeedsInput => TurnState::NeedsInput,
        grid_status::Activity::Unverifiable => TurnState::Unknown,
    }
}
