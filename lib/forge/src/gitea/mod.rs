//! Gitea, through its API. Forgejo has the same one.
//!
//! - A draft is a title that starts with `WIP: `. Its `mergeable` is `unknown`.
//! - Gitea also says `conflict` while it tries the merge, for a moment after each push to either
//!   branch.
//! - A branch's pull requests are looked for among all open ones, and the 200 ended ones that
//!   changed last.
//! - A report reads the list of pull requests, and then for each open one its statuses, its
//!   reviews, and the comments of each review that has some. Plain comments are read only when the
//!   pull request has changed.
//! - The API cannot add to a thread. So the answers are one review, with a comment on each thread's
//!   line.
//! - The head of an ended pull request is read from `refs/pull/N/head`, so a commit that is pushed
//!   after the merge is not merged.
//! - A pull request that the server cannot load is skipped.
//! - Logs of Gitea Actions need the token of the repository's owner.
//!
//! Gitea tells a user's permission only to a repository's admins. Beyond that, `can_write` rests on
//! what the token can see:
//!
//! | Repository | Proven to push |
//! |---|---|
//! | A person's, or an organisation's whose teams may all push | Everyone who can be assigned |
//! | An organisation's with a team that may not push | The members of pushing teams that the token may list, which are its own unless it owns the organisation; and official reviewers, if the base is not protected |

mod api;
mod checks;
mod client;
mod comments;
mod issues;
mod labels;
mod pulls;
mod reviews;
mod site;
mod writers;

use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::pr::{Pr, PrState, Report};
use grid_model::{Code, ProgramVersion};
use grid_station::Station;
use serde::Deserialize;
use serde_json::json;

use self::api::Api;
pub(crate) use self::client::Gitea;
use self::pulls::Pull;
use self::site::Site;
use self::writers::Writers;
use crate::interface::{
    BaseChecks, Forge, Found, ONLY_REBASE, Proposal, Target, ThreadReply, described,
    reviewer_field, supported_version, truncate_chars,
};
use crate::issue::Issue;

const OLDEST_GITEA: ProgramVersion = ProgramVersion(1, 22, 0);
const OLDEST_FORGEJO: ProgramVersion = ProgramVersion(7, 0, 0);

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_TITLE_CHARS: usize = 255;
/// Gitea has no other way to make a draft.
const DRAFT_PREFIX: &str = "WIP: ";

#[derive(Deserialize)]
struct ServerVersion {
    version: String,
}

/// Whether a Gitea or a Forgejo answers where an http(s) remote is. No login is sent.
pub fn is_gitea(station: &Station, urls: &[String]) -> bool {
    let Ok(site) = Site::of(&station.settings.land, &station.env, urls) else { return false };
    Api::new(site, PROBE_TIMEOUT).is_served()
}

impl Forge for Gitea<'_> {
    fn check(&self) -> Result<String> {
        let repository = self.repository()?;
        if (!repository.permissions.push && self.fork_owner.is_none()) || repository.archived {
            bail!(
                Code::ForgeAuth
                    .error(format!("the token's account may not write to {}", self.address()))
                    .hint("use an account with write access, or a fork as the remote")
            );
        }
        Ok(described(&self.address(), repository.parent.as_ref().map(|it| it.full_name.clone())))
    }

    fn check_version(&self) -> Result<Option<String>> {
        let ServerVersion { version } = self.api.get("version")?;
        // Forgejo adds the version of Gitea that it is like, as in `11.0.1+gitea-1.22.0`.
        if version.contains("+gitea-") {
            supported_version("Forgejo", &version, OLDEST_FORGEJO).map(Some)
        } else {
            supported_version("Gitea", &version, OLDEST_GITEA).map(Some)
        }
    }

    fn find(&self, branch: &str) -> Result<Vec<Found>> {
        let pulls = self.retry_until_push_is_seen(|| self.pulls_from(branch))?;
        Ok(pulls.into_iter().map(Pull::into_found).collect())
    }

    fn open(&self, proposal: &Proposal) -> Result<Pr> {
        let prefix = if proposal.draft { DRAFT_PREFIX } else { "" };
        let request = json!({
            "head": proposal.head(self.fork_owner.as_deref()),
            "base": proposal.base,
            "title": truncate_chars(&format!("{prefix}{}", proposal.title), MAX_TITLE_CHARS),
            "body": proposal.body,
            "labels": self.label_ids(proposal.labels)?,
        });
        let path = self.api.repo_path("/pulls");
        let reply = self.retry_until_push_is_seen(|| self.api.post(&path, &request))?;
        Ok(reply.json::<Pull>()?.pr())
    }

    fn label(&self, number: u64, labels: &[String]) -> Result<()> {
        let path = self.api.repo_path(format!("/issues/{number}/labels"));
        self.api.post(&path, &json!({ "labels": self.label_ids(labels)? }))?;
        Ok(())
    }

    fn base_checks(&self, branch: &str) -> Result<BaseChecks> {
        self.checks_of_base(branch)
    }

    fn obstacle_to_stacks(&self) -> Result<Option<String>> {
        let repository = self.repository()?;
        let has_only_rebase = repository.allow_merge_commits == Some(false)
            && repository.allow_squash_merge == Some(false);
        Ok(if has_only_rebase { Some(ONLY_REBASE.into()) } else { None })
    }

    fn retarget(&self, number: u64, target: Target) -> Result<()> {
        let path = self.api.repo_path(format!("/pulls/{number}"));
        let pull: Pull = self.api.get(&path)?;
        let plain_title = pull.title.strip_prefix(DRAFT_PREFIX);
        // In this order, nobody can merge it into a stack base in between.
        if target.draft && plain_title.is_none() {
            let title = truncate_chars(&format!("{DRAFT_PREFIX}{}", pull.title), MAX_TITLE_CHARS);
            self.api.patch(&path, &json!({ "title": title }))?;
        }
        if pull.base.branch != target.base {
            let request = json!({ "base": target.base });
            self.retry_until_push_is_seen(|| self.api.patch(&path, &request))?;
        }
        if let (false, Some(title)) = (target.draft, plain_title) {
            self.api.patch(&path, &json!({ "title": title }))?;
        }
        Ok(())
    }

    fn comment(&self, number: u64, body: &str) -> Result<()> {
        let path = self.api.repo_path(format!("/issues/{number}/comments"));
        self.api.post(&path, &json!({ "body": body }))?;
        Ok(())
    }

    fn reply(&self, number: u64, replies: &[ThreadReply]) -> Result<()> {
        self.reply_in_one_review(number, replies)
    }

    fn body(&self, number: u64) -> Result<String> {
        Ok(self.api.get::<Pull>(&self.api.repo_path(format!("/pulls/{number}")))?.body)
    }

    fn set_body(&self, number: u64, body: &str) -> Result<()> {
        self.api
            .patch(&self.api.repo_path(format!("/pulls/{number}")), &json!({ "body": body }))?;
        Ok(())
    }

    fn request_review(&self, number: u64, reviewer: &str) -> Result<()> {
        let (field, name) = reviewer_field(reviewer);
        let path = self.api.repo_path(format!("/pulls/{number}/requested_reviewers"));
        self.api.post(&path, &json!({ field: [name] }))?;
        Ok(())
    }

    fn issues(&self, label: &str) -> Result<Vec<Issue>> {
        self.labelled_issues(label)
    }

    fn is_issue_open(&self, number: u64) -> Result<bool> {
        Ok(self.state_of_issue(number)?.as_deref() == Some("open"))
    }

    fn close(&self, number: u64) -> Result<()> {
        let path = self.api.repo_path(format!("/pulls/{number}"));
        self.api.patch(&path, &json!({ "state": "closed" }))?;
        Ok(())
    }

    fn report(&self, numbers: &[u64]) -> Result<Vec<Pr>> {
        let mut writers = Writers::new(self);
        let mut prs = Vec::new();
        for pull in self.pulls_numbered(numbers)? {
            let mut report = Report {
                head: pull.head.sha.clone(),
                base: pull.base.branch.clone(),
                ..Report::default()
            };
            if pull.state() == PrState::Open {
                report.mergeable = pull.mergeability();
                report.checks = self.checks_with_logs(&report.head)?;
                let feedback = self.feedback(&pull, &mut writers)?;
                report.reviews = feedback.reviews;
                report.threads = feedback.threads;
                report.comments = feedback.remarks;
            } else if pull.state() == PrState::Closed {
                report.comments = self.remarks(&pull, None, &mut writers)?;
            }
            prs.push(Pr { report: Some(report), ..pull.pr() });
        }
        Ok(prs)
    }
}
