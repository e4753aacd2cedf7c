//! GitHub, through `gh`.
//!
//! One query reports 25 pull requests. If GitHub gives up on it, with 502, 504 or a part of the
//! data, grid halves the number, down to one. A further page of checks, reviews, threads or
//! comments takes one more, and so does the log of a failed job of Actions. A job is named
//! `WORKFLOW / JOB`. A check that waits for a person's action is `pending`, and a cancelled one is
//! `neutral` unless it ran out of time. While a check is red, each poll also asks for the checks of
//! the base and the ones that it requires. Whether the writer of a plain comment may push is asked
//! once, and only if the comment could reach the agent.

mod checks;
mod comments;
mod gh;
mod issues;
mod overload;
mod query;
mod report;
mod stacks;

use anyhow::{Result, bail};
use grid_model::pr::Pr;
use grid_model::{Code, ProgramVersion};
use serde::Deserialize;

pub(crate) use self::gh::Github;
use self::gh::RepositoryName;
use self::report::pr_state;
use crate::interface::{
    BaseChecks, Forge, Found, Proposal, Target, ThreadReply, described, reviewer_field,
    supported_version, truncate_chars,
};
use crate::issue::Issue;

const OLDEST_GH: ProgramVersion = ProgramVersion(2, 21, 0);

const MAX_TITLE_CHARS: usize = 256;
const MAX_BODY_CHARS: usize = 65_536;

/// An item that `gh pr list` prints.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedPr {
    number: u64,
    url: String,
    state: String,
    head_ref_oid: String,
    base_ref_name: String,
    is_cross_repository: bool,
    head_repository_owner: Option<Account>,
    labels: Vec<Label>,
}

#[derive(Deserialize)]
struct Account {
    login: String,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

/// What `gh repo view` prints.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RepositoryView {
    /// An app's token, as in CI, has no permission to show.
    viewer_permission: Option<String>,
    parent: Option<Parent>,
}

/// The repository that another is a fork of.
#[derive(Deserialize)]
struct Parent {
    name: String,
    owner: Account,
}

impl ListedPr {
    fn into_found(self) -> Result<Found> {
        let state = pr_state(&self.state, &self.url)?;
        Ok(Found {
            pr: Pr { number: Some(self.number), url: Some(self.url), state, report: None },
            head: self.head_ref_oid,
            base: self.base_ref_name,
            labels: self.labels.into_iter().map(|label| label.name).collect(),
        })
    }
}

/// gh reads the value of a list flag as a line of CSV.
fn label_flag(label: &str) -> String {
    format!("--label=\"{}\"", label.replace('"', "\"\""))
}

impl Forge for Github<'_> {
    fn check(&self) -> Result<String> {
        let command = self
            .gh(&["repo", "view"])
            .arg("--json=nameWithOwner,viewerPermission,parent")
            .args(["--", &self.repository]);
        let view: RepositoryView = self.run_for_json(command)?;
        let may_only_read = matches!(view.viewer_permission.as_deref(), Some("READ" | "TRIAGE"));
        if may_only_read && self.fork_owner.is_none() {
            bail!(
                Code::ForgeAuth
                    .error(format!("gh's account may not write to {}", self.repository))
                    .hint("use an account with write access, or a fork as the remote")
            );
        }
        let parent = view.parent.map(|parent| format!("{}/{}", parent.owner.login, parent.name));
        Ok(described(&self.repository, parent))
    }

    fn check_version(&self) -> Result<Option<String>> {
        let stated = self.run(self.gh(&["--version"]))?.text();
        supported_version("gh", stated.lines().next().unwrap_or(""), OLDEST_GH).map(Some)
    }

    fn find(&self, branch: &str) -> Result<Vec<Found>> {
        let command = self
            .gh_pr("list")
            .arg(format!("--head={branch}"))
            .args(["--state=all", "--limit=100"])
            .arg("--json=number,url,state,headRefOid,baseRefName,isCrossRepository,headRepositoryOwner,labels");
        let mut listed: Vec<ListedPr> = self.run_for_json(command)?;
        // Anyone can open a pull request from a fork's branch of the same name.
        listed.retain(|pr| match (&self.fork_owner, &pr.head_repository_owner) {
            (Some(own), owner) => {
                owner.as_ref().is_some_and(|it| it.login.eq_ignore_ascii_case(own))
            }
            (None, _) => !pr.is_cross_repository,
        });
        listed.into_iter().map(ListedPr::into_found).collect()
    }

    fn open(&self, proposal: &Proposal) -> Result<Pr> {
        let mut command = self
            .gh_pr("create")
            .arg(format!("--head={}", proposal.head(self.fork_owner.as_deref())))
            .arg(format!("--base={}", proposal.base))
            .arg(format!("--title={}", truncate_chars(proposal.title, MAX_TITLE_CHARS)))
            .arg("--body-file=-")
            .stdin(truncate_chars(proposal.body, MAX_BODY_CHARS));
        if proposal.draft {
            command = command.arg("--draft");
        }
        for label in proposal.labels {
            command = command.arg(label_flag(label));
        }
        let printed = self.run(command)?.text();
        let url = printed.lines().last().unwrap_or("").trim();
        let Some(number) = url.rsplit('/').next().and_then(|number| number.parse().ok()) else {
            let message = format!("gh pr create printed {url:?} in place of a URL");
            bail!(Code::ForgeFailed.error(message));
        };
        Ok(Pr { number: Some(number), url: Some(url.into()), ..Pr::default() })
    }

    fn label(&self, number: u64, labels: &[String]) -> Result<()> {
        // In many releases, `gh pr edit` asks for a field that GitHub has retired.
        let RepositoryName { owner, name, .. } = self.repository_name();
        let command = self
            .gh_api()
            .arg(format!("repos/{owner}/{name}/issues/{number}/labels"))
            .args(labels.iter().map(|label| format!("--raw-field=labels[]={label}")));
        self.run(command)?;
        Ok(())
    }

    fn base_checks(&self, branch: &str) -> Result<BaseChecks> {
        self.checks_of_base(branch)
    }

    fn rerun(&self, run: &str) -> Result<()> {
        self.rest("POST", &format!("/actions/runs/{run}/rerun-failed-jobs"), &[])?;
        Ok(())
    }

    fn obstacle_to_stacks(&self) -> Result<Option<String>> {
        self.merge_methods_obstacle()
    }

    fn retarget(&self, number: u64, target: Target) -> Result<()> {
        self.change_target(number, target)
    }

    fn comment(&self, number: u64, body: &str) -> Result<()> {
        self.rest("POST", &format!("/issues/{number}/comments"), &[("body", body)])?;
        Ok(())
    }

    fn reply(&self, number: u64, replies: &[ThreadReply]) -> Result<()> {
        // GraphQL would add the reply to a review that the login's owner has yet to submit, unseen.
        for reply in replies {
            let path = format!("/pulls/{number}/comments/{}/replies", reply.thread);
            self.rest("POST", &path, &[("body", &reply.body())])?;
        }
        Ok(())
    }

    fn body(&self, number: u64) -> Result<String> {
        let pull = self.rest("GET", &format!("/pulls/{number}"), &[])?;
        Ok(pull["body"].as_str().unwrap_or("").into())
    }

    fn set_body(&self, number: u64, body: &str) -> Result<()> {
        self.rest("PATCH", &format!("/pulls/{number}"), &[("body", body)])?;
        Ok(())
    }

    fn request_review(&self, number: u64, reviewer: &str) -> Result<()> {
        let (field, name) = reviewer_field(reviewer);
        let path = format!("/pulls/{number}/requested_reviewers");
        self.rest("POST", &path, &[(&format!("{field}[]"), name)])?;
        Ok(())
    }

    fn issues(&self, label: &str) -> Result<Vec<Issue>> {
        self.labelled_issues(label)
    }

    fn is_issue_open(&self, number: u64) -> Result<bool> {
        Ok(self.state_of_issue(number)?.as_deref() == Some("open"))
    }

    fn close(&self, number: u64) -> Result<()> {
        self.rest("PATCH", &format!("/pulls/{number}"), &[("state", "closed")])?;
        Ok(())
    }

    fn report(&self, numbers: &[u64]) -> Result<Vec<Pr>> {
        self.prs_with_reports(numbers)
    }
}
