//! The repository's pull requests, and GitHub's rules for them.

use std::path::Path;

use super::OWNER;
use super::activity::Activity;
use super::branches::Branches;
use super::issues::Issue;
use super::limit::Limit;
use super::overload::Overload;

const MAX_TITLE: usize = 256;
const MAX_BODY: usize = 65_536;
const FORK_COMMIT: &str = "f04cf04cf04cf04cf04cf04cf04cf04cf04cf04c";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PullState {
    #[default]
    Open,
    Closed,
    Merged,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pull {
    pub number: u64,
    pub head: String,
    pub base: String,
    pub title: String,
    pub body: String,
    pub draft: bool,
    pub labels: Vec<String>,
    /// What has been posted through the API, in threads too.
    pub comments: Vec<String>,
    /// Who has been asked for a review.
    pub requested: Vec<String>,
    pub state: PullState,
    /// The head's commit. It follows the branch until the pull request ends.
    pub head_oid: String,
    /// Whether it is from a stranger's fork.
    pub from_fork: bool,
    /// The owner of the fork that it was opened from. Such a fork's branches are those of this repository.
    pub fork_owner: Option<String>,
}

pub struct Repository {
    pub branches: Branches,
    pub labels: Vec<String>,
    pub issues: Vec<Issue>,
    pub permission: String,
    pub fail_after_next_create: bool,
    pub merges_only_by_rebase: bool,
    pub activity: Activity,
    pub limit: Option<Limit>,
    /// The most pull requests that one query may ask for, and what happens to one that asks for more.
    pub overload: Option<(usize, Overload)>,
    pub requests: usize,
    pulls: Vec<Pull>,
}

impl Repository {
    pub fn new(bare_repo: &Path) -> Self {
        Self {
            branches: Branches::new(bare_repo),
            labels: Vec::new(),
            issues: Vec::new(),
            permission: "WRITE".into(),
            fail_after_next_create: false,
            merges_only_by_rebase: false,
            activity: Activity::default(),
            limit: None,
            overload: None,
            requests: 0,
            pulls: Vec::new(),
        }
    }

    pub fn pulls(&mut self) -> &mut [Pull] {
        for pull in self.pulls.iter_mut().filter(|pull| pull.follows_branch()) {
            if let Some(tip) = self.branches.tip(&pull.head) {
                pull.head_oid = tip;
            }
        }
        &mut self.pulls
    }

    pub fn pull(&mut self, number: u64) -> Option<&mut Pull> {
        self.pulls().iter_mut().find(|pull| pull.number == number)
    }

    /// Open the pull request and return its number, or give GitHub's reasons for refusing.
    pub fn open(&mut self, mut pull: Pull) -> Result<u64, Vec<String>> {
        pull.head_oid = self.check_branches(&pull)?;
        let mut refusals = Vec::new();
        for (field, text, limit) in
            [("Title", &pull.title, MAX_TITLE), ("Body", &pull.body, MAX_BODY)]
        {
            if text.chars().count() > limit {
                refusals.push(format!("{field} is too long (maximum is {limit} characters)"));
            }
        }
        let mut open = self.pulls.iter().filter(|other| other.follows_branch());
        if open.any(|other| other.head == pull.head && other.base == pull.base) {
            refusals.push(format!("A pull request already exists for {OWNER}:{}.", pull.head));
        }
        if refusals.is_empty() { Ok(self.add(pull)) } else { Err(refusals) }
    }

    pub fn open_from_fork(&mut self, head: &str) -> u64 {
        self.add(Pull {
            head: head.into(),
            base: self.branches.default_branch(),
            title: "From a fork".into(),
            head_oid: FORK_COMMIT.into(),
            from_fork: true,
            ..Pull::default()
        })
    }

    pub fn end(&mut self, number: u64, state: PullState) {
        self.pull(number).expect("the pull request exists").state = state;
    }

    fn add(&mut self, pull: Pull) -> u64 {
        let number = self.pulls.len() as u64 + 1;
        self.pulls.push(Pull { number, ..pull });
        number
    }

    /// Return the head's commit if it has something to merge.
    fn check_branches(&self, pull: &Pull) -> Result<String, Vec<String>> {
        let no_commits = format!("No commits between {} and {}", pull.base, pull.head);
        let missing = match (self.branches.tip(&pull.head), self.branches.tip(&pull.base)) {
            (Some(head), Some(base)) if self.branches.is_ancestor(&head, &base) => {
                return Err(vec![no_commits]);
            }
            (Some(head), Some(_)) => return Ok(head),
            (None, _) => "Head",
            (_, None) => "Base",
        };
        Err(vec![
            "Head sha can't be blank".into(),
            "Base sha can't be blank".into(),
            no_commits,
            format!("{missing} ref must be a branch"),
        ])
    }
}

impl Pull {
    fn follows_branch(&self) -> bool {
        self.state == PullState::Open && !self.from_fork
    }
}
