//! A forge's issue that has the label which makes it work.

use anyhow::Result;
use grid_station::Station;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cache;

/// A new dependency or a lost permission does not show in a list of issues, so each is read this often.
const READ_AGAIN_SECONDS: i64 = 600;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Issue {
    pub number: u64,
    pub url: String,
    pub title: String,
    pub body: String,
    pub labels: Vec<String>,
    pub trust: Trust,
    /// The issues that the forge says it depends on.
    pub after: Vec<u64>,
    /// The addresses of the open ones in other repositories.
    pub after_elsewhere: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Trust {
    /// Somebody who may push gave it the label, and its text is as they saw it or made it.
    Whole,
    /// The same, but its text may have been edited since by somebody who may not.
    LabelOnly,
    None,
}

/// An item of an issue's dependencies, as GitHub and Gitea both give it.
#[derive(Deserialize)]
pub(crate) struct Dependency {
    number: u64,
    html_url: String,
    state: String,
}

impl Issue {
    pub(crate) fn add_dependencies(&mut self, dependencies: Vec<Dependency>) {
        // An address ends in `/issues/NUMBER` or, for a pull request, in `/pulls/NUMBER`.
        let repository = |url: &str| url.rsplitn(3, '/').nth(2).map(str::to_lowercase);
        for Dependency { number, html_url, state } in dependencies {
            if repository(&html_url) == repository(&self.url) {
                self.after.push(number);
            } else if state == "open" {
                self.after_elsewhere.push(html_url);
            }
        }
    }

    /// The issue with its trust and its dependencies, which `complete` is asked for if it has changed.
    pub(crate) fn completed(
        mut self,
        station: &Station,
        label: &str,
        updated_at: Timestamp,
        complete: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Self> {
        let period = Timestamp::now().as_second() / READ_AGAIN_SECONDS;
        let seen = format!("{updated_at} {period} {label} {self:?}");
        let state = grid_model::derived_name(&[&seen], 32);
        cache::unless_changed(station, &self.url.clone(), &state, || {
            complete(&mut self)?;
            Ok(self)
        })
    }
}
