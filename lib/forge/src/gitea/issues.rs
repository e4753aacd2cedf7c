//! Gitea's labelled issues, and who made them what they are.

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;

use super::api::none_on_status;
use super::client::Gitea;
use super::reviews::login_of;
use super::site::encode_segment;
use super::writers::{User, Writers};
use crate::issue::{Issue, Trust};

#[derive(Deserialize)]
struct ListedIssue {
    number: u64,
    html_url: String,
    title: String,
    body: String,
    state: String,
    user: Option<User>,
    labels: Option<Vec<Label>>,
    updated_at: Timestamp,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    user: Option<User>,
    created_at: Timestamp,
    label: Option<Label>,
}

impl Gitea<'_> {
    pub(super) fn labelled_issues(&self, label: &str) -> Result<Vec<Issue>> {
        let path = format!("/issues?state=open&type=issues&labels={}", encode_segment(label));
        let mut writers = Writers::new(self);
        let mut issues = Vec::new();
        for listed in self.api.list::<ListedIssue>(&self.api.repo_path(path))? {
            let labels = Vec::from_iter(listed.labels.iter().flatten().map(|it| it.name.clone()));
            // Gitea lists every issue if the repository has no such label.
            if !labels.iter().any(|name| name.eq_ignore_ascii_case(label)) {
                continue;
            }
            let issue = Issue {
                number: listed.number,
                url: listed.html_url.clone(),
                title: listed.title.clone(),
                body: listed.body.clone(),
                labels,
                trust: Trust::None,
                after: Vec::new(),
                after_elsewhere: Vec::new(),
            };
            issues.push(issue.completed(self.station, label, listed.updated_at, |issue| {
                issue.trust = self.trust_in(&listed, label, &mut writers)?;
                let path = self.api.repo_path(format!("/issues/{}/dependencies", listed.number));
                // A repository can have its dependencies turned off.
                issue.add_dependencies(
                    none_on_status(&[404], self.api.list(&path))?.unwrap_or_default(),
                );
                Ok(())
            })?);
        }
        Ok(issues)
    }

    fn trust_in(&self, issue: &ListedIssue, label: &str, writers: &mut Writers) -> Result<Trust> {
        let path = self.api.repo_path(format!("/issues/{}/timeline", issue.number));
        // It is asked for whole, since its pages do not say how many there are.
        let events: Vec<Event> = self.api.get::<Option<_>>(&path)?.unwrap_or_default();
        let is_of_label = |event: &&Event| {
            event.kind == "label"
                && event.label.as_ref().is_some_and(|it| it.name.eq_ignore_ascii_case(label))
        };
        let Some(labelling) = events.iter().rfind(is_of_label) else { return Ok(Trust::None) };
        if !writers.can_push(&login_of(&labelling.user), None)? {
            return Ok(Trust::None);
        }
        // The API does not tell when a body was edited, or by whom. Its author can always edit it.
        let is_untouched = issue.updated_at <= labelling.created_at;
        if is_untouched || writers.can_push(&login_of(&issue.user), None)? {
            Ok(Trust::Whole)
        } else {
            Ok(Trust::LabelOnly)
        }
    }

    pub(super) fn state_of_issue(&self, number: u64) -> Result<Option<String>> {
        let issue = self.api.get::<ListedIssue>(&self.api.repo_path(format!("/issues/{number}")));
        Ok(none_on_status(&[404], issue)?.map(|issue| issue.state))
    }
}
