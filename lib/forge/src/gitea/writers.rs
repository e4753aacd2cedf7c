//! Who may push. Gitea tells that only to a repository's admins, so for other tokens it is pieced
//! together from assignees, teams and reviews.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde::Deserialize;

use super::api::{Api, none_on_status};
use super::client::Gitea;
use super::site::encode_segment;

#[derive(Deserialize)]
pub(super) struct User {
    pub(super) login: String,
}

/// Answers who may push, and caches what Gitea said for the length of one report.
pub(super) struct Writers<'a> {
    gitea: &'a Gitea<'a>,
    /// Whether each user may push, as Gitea told an admin.
    permissions: HashMap<String, bool>,
    /// Whether each branch is protected.
    protected_branches: HashMap<String, bool>,
    members: Option<Members>,
}

/// What any token can learn of the repository's users.
struct Members {
    /// All who may push, and also the members of teams that may only read.
    assignable: HashSet<String>,
    /// Those who certainly may push.
    proven_writers: HashSet<String>,
}

#[derive(Deserialize)]
struct Access {
    permission: String,
}

#[derive(Deserialize)]
struct Team {
    id: u64,
    permission: String,
    /// The permission for each part of a repository.
    units_map: Option<HashMap<String, String>>,
}

#[derive(Deserialize)]
struct Branch {
    protected: bool,
}

fn allows_push(permission: &str) -> bool {
    matches!(permission, "write" | "admin" | "owner")
}

impl Team {
    fn can_push(&self) -> bool {
        let for_code = self.units_map.as_ref().and_then(|units| units.get("repo.code"));
        matches!(self.permission.as_str(), "admin" | "owner")
            || for_code.is_some_and(|permission| allows_push(permission))
    }
}

impl<'a> Writers<'a> {
    pub(super) fn new(gitea: &'a Gitea) -> Self {
        Self {
            gitea,
            permissions: HashMap::new(),
            protected_branches: HashMap::new(),
            members: None,
        }
    }

    /// Whether the user provably may push. `official_on` is the base of a pull request on which
    /// Gitea calls the user's review "official", if there is one.
    pub(super) fn can_push(&mut self, login: &str, official_on: Option<&str>) -> Result<bool> {
        // An admin's "no" is not final, since Gitea overlooks a team's right to the code alone.
        if self.gitea.repository()?.permissions.admin && self.has_push_permission(login)? {
            return Ok(true);
        }
        let members = self.members()?;
        if members.proven_writers.contains(login) {
            return Ok(true);
        }
        // "Official" means that the reviewer may push, unless a branch's rule names other
        // reviewers.
        if let Some(base) = official_on
            && members.assignable.contains(login)
        {
            return Ok(!self.may_be_protected(base)?);
        }
        Ok(false)
    }

    /// Only an admin's token may ask this.
    fn has_push_permission(&mut self, login: &str) -> Result<bool> {
        if let Some(known) = self.permissions.get(login) {
            return Ok(*known);
        }
        let api = &self.gitea.api;
        let path = api.repo_path(format!("/collaborators/{}/permission", encode_segment(login)));
        let access: Option<Access> = none_on_status(&[404], api.get(&path))?;
        let can_push = access.is_some_and(|access| allows_push(&access.permission));
        self.permissions.insert(login.into(), can_push);
        Ok(can_push)
    }

    fn may_be_protected(&mut self, branch: &str) -> Result<bool> {
        if let Some(known) = self.protected_branches.get(branch) {
            return Ok(*known);
        }
        let api = &self.gitea.api;
        let path = api.repo_path(format!("/branches/{}", encode_segment(branch)));
        let found: Option<Branch> = none_on_status(&[404], api.get(&path))?;
        let may_be_protected = found.is_none_or(|found| found.protected);
        self.protected_branches.insert(branch.into(), may_be_protected);
        Ok(may_be_protected)
    }

    fn members(&mut self) -> Result<&Members> {
        let members = match self.members.take() {
            Some(members) => members,
            None => Members::fetch(&self.gitea.api)?,
        };
        Ok(self.members.insert(members))
    }
}

impl Members {
    fn fetch(api: &Api) -> Result<Self> {
        let assignable = logins(api.get(&api.repo_path("/assignees"))?);
        let Some(teams) = teams(api)? else {
            return Ok(Self { assignable, proven_writers: HashSet::new() });
        };
        if teams.iter().all(Team::can_push) {
            return Ok(Self { proven_writers: assignable.clone(), assignable });
        }
        let mut proven_writers = HashSet::new();
        for team in teams.iter().filter(|team| team.can_push()) {
            let path = format!("teams/{}/members", team.id);
            if let Some(members) = none_on_status(&[403, 404], api.list(&path))? {
                proven_writers.extend(logins(members));
            }
        }
        Ok(Self { assignable, proven_writers })
    }
}

/// The teams that have access to the repository, unless the token may not see them.
fn teams(api: &Api) -> Result<Option<Vec<Team>>> {
    // 405 says that a person owns the repository, which then has no teams.
    let teams = none_on_status(&[405], api.list(&api.repo_path("/teams")));
    none_on_status(&[403, 404], teams.map(Option::unwrap_or_default))
}

fn logins(users: Vec<User>) -> HashSet<String> {
    users.into_iter().map(|user| user.login).collect()
}
