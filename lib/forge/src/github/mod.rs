//! GitHub, through `gh`.

mod checks;
mod gh;
mod query;
mod report;

use anyhow::{Result, bail};
use grid_model::Code;
use grid_model::report::{Pr, PrState};
use grid_station::Station;
use serde::Deserialize;

use crate::{Forge, Found, Proposal, at_most};

const MAX_TITLE_CHARS: usize = 256;
const MAX_BODY_CHARS: usize = 65_536;

pub(crate) struct Github<'a> {
    pub(crate) station: &'a Station,
    /// `[HOST/]OWNER/NAME`. It is always given, since gh's own guess prefers an `upstream` remote.
    pub(crate) repository: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    number: u64,
    url: String,
    state: String,
    head_ref_oid: String,
    base_ref_name: String,
    is_cross_repository: bool,
    labels: Vec<Label>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Viewed {
    viewer_permission: Option<String>,
}

fn state_of(name: &str, url: &str) -> Result<PrState> {
    Ok(match name {
        "OPEN" => PrState::Open,
        "MERGED" => PrState::Merged,
        "CLOSED" => PrState::Closed,
        other => bail!(Code::ForgeFailed.error(format!("{url} has the unknown state {other:?}"))),
    })
}

/// gh reads the value of a list flag as a line of CSV.
fn label_flag(label: &str) -> String {
    format!("--label=\"{}\"", label.replace('"', "\"\""))
}

impl Forge for Github<'_> {
    fn check(&self) -> Result<String> {
        let view = self.gh(&["repo", "view"]).args([
            "--json=nameWithOwner,viewerPermission",
            "--",
            &self.repository,
        ]);
        // An app's token, as in CI, has no permission to show.
        if let Viewed { viewer_permission: Some(permission) } = self.ask(view)?
            && matches!(&*permission, "READ" | "TRIAGE")
        {
            let message = format!("gh's account may not write to {}", self.repository);
            bail!(
                Code::ForgeAuth
                    .error(message)
                    .hint("use an account with write access, or a fork as the remote")
            );
        }
        Ok(self.repository.clone())
    }

    fn find(&self, branch: &str) -> Result<Vec<Found>> {
        let fields = "--json=number,url,state,headRefOid,baseRefName,isCrossRepository,labels";
        let listed: Vec<Listed> = self.ask(self.pr("list").args([
            &format!("--head={branch}"),
            "--state=all",
            "--limit=100",
            fields,
        ]))?;
        let mut found = Vec::new();
        // Anyone can open one from a fork's branch of the same name.
        for pr in listed.into_iter().filter(|pr| !pr.is_cross_repository) {
            let state = state_of(&pr.state, &pr.url)?;
            let labels = pr.labels.into_iter().map(|label| label.name).collect();
            let (head, base) = (pr.head_ref_oid, pr.base_ref_name);
            found.push(Found {
                pr: Pr { number: Some(pr.number), url: Some(pr.url), state, report: None },
                head,
                base,
                labels,
            });
        }
        Ok(found)
    }

    fn open(&self, proposal: &Proposal) -> Result<Pr> {
        let create = self
            .pr("create")
            .arg(format!("--head={}", proposal.branch))
            .arg(format!("--base={}", proposal.base))
            .arg(format!("--title={}", at_most(proposal.title, MAX_TITLE_CHARS)))
            .arg("--body-file=-")
            .args(proposal.draft.then_some("--draft"))
            .args(proposal.labels.iter().map(|label| label_flag(label)))
            .stdin(at_most(proposal.body, MAX_BODY_CHARS));
        let printed = self.run(create)?.text();
        let url = printed.lines().last().unwrap_or("").trim();
        match url.rsplit('/').next().and_then(|number| number.parse().ok()) {
            Some(number) => Ok(Pr { number: Some(number), url: Some(url.into()), ..Pr::default() }),
            None => bail!(
                Code::ForgeFailed.error(format!("gh pr create printed {url:?} in place of a URL"))
            ),
        }
    }

    fn label(&self, number: u64, labels: &[String]) -> Result<()> {
        // In many releases, `gh pr edit` asks for a field that GitHub has retired.
        let [_, owner, name] = self.parts();
        let post = self.api().arg(format!("repos/{owner}/{name}/issues/{number}/labels"));
        self.run(post.args(labels.iter().map(|label| format!("--raw-field=labels[]={label}"))))
            .map(drop)
    }

    fn report(&self, numbers: &[u64]) -> Result<Vec<Pr>> {
        report::report(self, numbers)
    }
}
