//! Who may push. Gitea tells that only to a repository's admins, so other tokens piece it together.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde::Deserialize;

use super::api::unless;
use super::site::step;
use super::{Gitea, User};

/// Remembers its answers for the length of one report.
pub(super) struct Writers<'a> {
    gitea: &'a Gitea<'a>,
    told: HashMap<String, bool>,
    protected: HashMap<String, bool>,
    roster: Option<Roster>,
}

struct Roster {
    /// All who may push, and the members of teams that may only read.
    assignable: HashSet<String>,
    proven: HashSet<String>,
}

#[derive(Deserialize)]
struct Access {
    permission: String,
}

#[derive(Deserialize)]
struct Team {
    id: u64,
    permission: String,
    units_map: Option<HashMap<String, String>>,
}

#[derive(Deserialize)]
struct Branch {
    protected: bool,
}

fn pushes(permission: &str) -> bool {
    matches!(permission, "write" | "admin" | "owner")
}

impl Team {
    fn pushes(&self) -> bool {
        let code = self.units_map.as_ref().and_then(|units| units.get("repo.code"));
        matches!(&*self.permission, "admin" | "owner") || code.is_some_and(|code| pushes(code))
    }
}

impl<'a> Writers<'a> {
    pub(super) fn of(gitea: &'a Gitea) -> Self {
        Self { gitea, told: HashMap::new(), protected: HashMap::new(), roster: None }
    }

    /// `official_on` is the base of a pull request on which the user's review is "official".
    pub(super) fn has(&mut self, login: &str, official_on: Option<&str>) -> Result<bool> {
        let api = &self.gitea.api;
        let ask = || {
            let path = api.repo(format!("/collaborators/{}/permission", step(login)));
            let access: Option<Access> = unless(&[404], api.get(&path))?;
            Ok(access.is_some_and(|access| pushes(&access.permission)))
        };
        // Its "no" is not final: it overlooks a team's right to the code alone.
        if self.gitea.repository()?.permissions.admin && remembered(&mut self.told, login, ask)? {
            return Ok(true);
        }
        let roster = match &mut self.roster {
            Some(roster) => roster,
            unknown => unknown.insert(Roster::of(self.gitea)?),
        };
        let is_proven = roster.proven.contains(login);
        match official_on {
            // Official means that the reviewer may push, unless a branch's rule names others.
            Some(base) if !is_proven && roster.assignable.contains(login) => {
                let is_protected = remembered(&mut self.protected, base, || {
                    let branch = api.get::<Branch>(&api.repo(format!("/branches/{}", step(base))));
                    Ok(unless(&[404], branch)?.is_none_or(|branch| branch.protected))
                });
                Ok(!is_protected?)
            }
            _ => Ok(is_proven),
        }
    }
}

fn remembered(
    answers: &mut HashMap<String, bool>,
    key: &str,
    ask: impl FnOnce() -> Result<bool>,
) -> Result<bool> {
    let answer = answers.get(key).copied().map_or_else(ask, Ok)?;
    answers.insert(key.into(), answer);
    Ok(answer)
}

impl Roster {
    fn of(Gitea { api, .. }: &Gitea) -> Result<Self> {
        let logins = |users: Vec<User>| users.into_iter().map(|user| user.login);
        let assignable: HashSet<_> = logins(api.get(&api.repo("/assignees"))?).collect();
        // 405 says that a person owns the repository, which then has no teams.
        let teams = unless(&[405], api.list::<Team>(&api.repo("/teams")));
        let teams = unless(&[403, 404], teams)?.map(Option::unwrap_or_default);
        if teams.as_ref().is_some_and(|teams| teams.iter().all(Team::pushes)) {
            return Ok(Self { proven: assignable.clone(), assignable });
        }
        let mut proven = HashSet::new();
        for team in teams.into_iter().flatten().filter(Team::pushes) {
            let members = unless(&[403, 404], api.list(&format!("teams/{}/members", team.id)))?;
            proven.extend(logins(members.unwrap_or_default()));
        }
        Ok(Self { assignable, proven })
    }
}
