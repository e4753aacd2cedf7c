//! A subscription to the activity of a list of conversations.

use anyhow::Result;
use grid_transcripts::{Homes, Locator};

use super::limits::check_row_count;
use crate::activity::{Activity, Sample};
use crate::conversations::Conversations;
use crate::owners::{ConversationKey, SessionScope};
use crate::poll::Emit;
use crate::reply::Notification;

pub(crate) struct ActivityWatch {
    homes: Homes,
    /// The latest activity of each conversation.
    activities: Vec<Activity>,
}

impl ActivityWatch {
    /// Returns the subscription, and the present activity of each conversation.
    pub(crate) fn start(
        conversations: &Conversations,
        locators: &[Locator],
        homes: Option<Homes>,
    ) -> Result<(Self, Vec<Activity>)> {
        check_row_count("locators", locators.len())?;
        let homes = conversations.homes(homes);
        let keys = locators.iter().map(ConversationKey::of);
        let mut sample = conversations.sample(SessionScope::All, keys.clone());
        let initial: Vec<_> = keys.map(|key| sample.activity(key, &homes)).collect();
        Ok((Self { homes, activities: initial.clone() }, initial))
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &ConversationKey> {
        self.activities.iter().map(Activity::key)
    }

    pub(super) fn send_changes(
        &mut self,
        name: &str,
        sample: &mut Sample,
        emit: Emit,
    ) -> Result<()> {
        let mut changed = Vec::new();
        for activity in &mut self.activities {
            let latest = sample.activity(activity.key().clone(), &self.homes);
            if activity.update(latest) {
                changed.push(activity.clone());
            }
        }
        if !changed.is_empty() {
            emit(Notification::Activity { subscription: name.into(), activities: changed })?;
        }
        Ok(())
    }
}
