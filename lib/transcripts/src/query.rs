//! Choosing among the transcripts of a catalog, and cutting the choice into pages.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::{BeadId, Code};
use grid_station::{Repository, resolved};
use serde::de::{Deserializer, Error};
use serde::{Deserialize, Serialize};

use crate::glance::{Glance, Preview};
use crate::session::{Workspace, trigger};
use crate::{Catalog, Harness, Homes, Locator};

/// Subagents of subagents are followed so far, which also ends a cycle.
const DEEPEST: usize = 16;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Query {
    /// Absent for all.
    #[serde(deserialize_with = "harnesses")]
    pub harnesses: Option<Vec<Harness>>,
    pub homes: Option<Homes>,
    pub workspace: Option<PathBuf>,
    pub workspace_subtree: Option<Scope>,
    pub workspace_family: Option<Scope>,
    pub updated_after_ms: Option<i64>,
    pub updated_before_ms: Option<i64>,
    pub query: Option<String>,
    pub search_previews: bool,
    pub cursor: Option<String>,
    pub limit: Option<usize>,
    pub include_topic_candidates: bool,
    pub include_child_sessions: bool,
    pub root_session_id: Option<String>,
    pub profile: Option<String>,
}

/// A folder, or whether `workspace` is meant.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Scope {
    OfWorkspace(bool),
    Folder(PathBuf),
}

/// The protocol's other agents may be asked for, and have no sessions here.
fn harnesses<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<Harness>>, D::Error> {
    let names = Option::<Vec<String>>::deserialize(from)?.filter(|names| !names.is_empty());
    let ours = |name: &String| match Harness::named(name) {
        Err(problem) if problem.code == Code::Unsupported => None,
        named => Some(named.map_err(D::Error::custom)),
    };
    names.map(|names| names.iter().filter_map(ours).collect()).transpose()
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Descriptor {
    pub locator: Locator,
    pub cwd: Option<String>,
    pub title: Option<String>,
    pub updated_at_ms: i64,
    /// Counting would mean reading the whole file.
    message_count: (),
    model: Option<String>,
    trigger: &'static str,
    workspace: Workspace,
    latest_message_candidates: Vec<Preview>,
    #[serde(skip_serializing_if = "Option::is_none")]
    preview_candidates: Option<Vec<Preview>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_session_id: Option<String>,
    child_session_count: usize,
    /// The bead that grid ran it for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bead: Option<BeadId>,
}

#[derive(Debug, Serialize)]
pub struct Receipt {
    returned: usize,
    total_matched: usize,
    truncated: bool,
    searched_previews: bool,
    requested_after_ms: Option<i64>,
    requested_before_ms: Option<i64>,
    requested_limit: Option<usize>,
    oldest_returned_ms: Option<i64>,
    newest_returned_ms: Option<i64>,
}

#[derive(Debug)]
pub struct Page {
    /// Newest first.
    pub sessions: Vec<Descriptor>,
    pub next_cursor: Option<String>,
    pub receipt: Receipt,
}

/// A place in the order. A cursor holds one, so pages do not shift when sessions come and go.
fn rank(glance: &Glance) -> (Reverse<i64>, &str) {
    (Reverse(glance.updated_at_ms), glance.locator.path().to_str().unwrap_or(""))
}

impl Query {
    /// A catalog for this query, in which nothing has been read yet.
    pub fn catalog(&self, usual: &Homes) -> Catalog {
        let homes = self.homes.clone().unwrap_or_default().or(usual);
        let is_deep = self.search_previews || self.include_topic_candidates;
        Catalog::new(&homes, self.harnesses.as_deref(), is_deep)
    }

    pub fn page(&self, catalog: &Catalog) -> Result<Page> {
        let after = self.cursor.as_deref().map(|cursor| {
            let place = cursor
                .split_once(':')
                .and_then(|(at, path)| Some((Reverse(at.parse().ok()?), path)));
            place.ok_or_else(|| Code::BadInput.error("the cursor is not one that discover gave"))
        });
        let after = after.transpose()?;
        let (mut parents, mut children) = (HashMap::new(), HashMap::<_, usize>::new());
        for glance in catalog.glances() {
            if let Some(parent) = glance.parent.as_deref() {
                parents.insert(&*glance.locator.session_id, parent);
                *children.entry(parent).or_default() += 1;
            }
        }
        let (mut places, words) =
            (Places::of(self), self.query.as_ref().map(|words| words.trim().to_lowercase()));
        let mut found: Vec<_> = catalog
            .glances()
            .filter(|glance| self.is_in_time(glance) && self.is_of_the_family(glance, &parents))
            .filter(|glance| self.profile.is_none() && places.hold(glance))
            .filter(|glance| words.as_ref().is_none_or(|words| self.mentions(glance, words)))
            .map(|glance| (rank(glance), glance))
            .collect();
        let total_matched = found.len();
        found.retain(|(rank, _)| after.is_none_or(|after| *rank > after));
        found.sort_unstable_by_key(|(rank, _)| *rank);
        let truncated = self.limit.is_some_and(|limit| found.len() > limit);
        found.truncate(self.limit.unwrap_or(usize::MAX));

        let describe = |(_, glance): &(_, &Glance)| {
            self.describe(glance, children.get(&*glance.locator.session_id).copied().unwrap_or(0))
        };
        let last = found.last().filter(|_| truncated);
        Ok(Page {
            sessions: found.iter().map(describe).collect(),
            next_cursor: last.map(|((Reverse(at), path), _)| format!("{at}:{path}")),
            receipt: Receipt {
                returned: found.len(),
                total_matched,
                truncated,
                searched_previews: self.search_previews,
                requested_after_ms: self.updated_after_ms,
                requested_before_ms: self.updated_before_ms,
                requested_limit: self.limit,
                oldest_returned_ms: found.last().map(|(_, glance)| glance.updated_at_ms),
                newest_returned_ms: found.first().map(|(_, glance)| glance.updated_at_ms),
            },
        })
    }

    fn is_in_time(&self, glance: &Glance) -> bool {
        self.updated_after_ms.is_none_or(|after| glance.updated_at_ms >= after)
            && self.updated_before_ms.is_none_or(|before| glance.updated_at_ms <= before)
    }

    fn is_of_the_family(&self, glance: &Glance, parents: &HashMap<&str, &str>) -> bool {
        let Some(root) = &self.root_session_id else {
            return self.include_child_sessions || glance.parent.is_none();
        };
        let line =
            std::iter::successors(Some(&*glance.locator.session_id), |id| parents.get(id).copied());
        line.take(DEEPEST).any(|id| id == root)
    }

    fn mentions(&self, glance: &Glance, words: &str) -> bool {
        let Glance { locator, title, cwd, model, opening, closing, .. } = glance;
        let previews = opening.iter().chain(closing).filter(|_| self.search_previews);
        [locator.harness.name(), &locator.session_id]
            .into_iter()
            .chain([title, cwd, model].into_iter().flatten().map(String::as_str))
            .chain(previews.map(|preview| &*preview.content))
            .any(|text| text.to_lowercase().contains(words))
    }

    fn describe(&self, glance: &Glance, child_session_count: usize) -> Descriptor {
        let has_topics = self.include_topic_candidates || self.search_previews;
        Descriptor {
            locator: glance.locator.clone(),
            cwd: glance.cwd.clone(),
            title: glance.title.clone(),
            updated_at_ms: glance.updated_at_ms,
            message_count: (),
            model: glance.model.clone(),
            trigger: trigger(glance.parent.is_some()),
            workspace: Workspace::of(glance.cwd.clone()),
            latest_message_candidates: glance.closing.clone(),
            preview_candidates: has_topics.then(|| glance.opening.clone()),
            parent_session_id: glance.parent.clone(),
            child_session_count,
            bead: None,
        }
    }
}

/// The filters on where a session worked. Many share a folder, so each is judged once.
struct Places<'a> {
    exact: Option<PathBuf>,
    subtree: Option<PathBuf>,
    /// The folder, and its repository if it is in one.
    family: Option<(PathBuf, Option<Repository>)>,
    judged: HashMap<&'a str, bool>,
}

impl<'a> Places<'a> {
    fn of(query: &Query) -> Self {
        let real = |path: &Path| resolved(&std::path::absolute(path).unwrap_or(path.into()));
        let scopes = [&query.workspace_subtree, &query.workspace_family];
        let is_widened = scopes.iter().any(|scope| matches!(scope, Some(Scope::OfWorkspace(true))));
        let [subtree, family] = scopes.map(|scope| match scope.as_ref()? {
            Scope::OfWorkspace(is_meant) => {
                query.workspace.as_deref().filter(|_| *is_meant).map(real)
            }
            Scope::Folder(folder) => Some(real(folder)),
        });
        Self {
            exact: query.workspace.as_deref().filter(|_| !is_widened).map(real),
            subtree,
            family: family.map(|folder| (folder.clone(), Repository::around(&folder).ok())),
            judged: HashMap::new(),
        }
    }

    fn hold(&mut self, glance: &'a Glance) -> bool {
        let Self { exact, subtree, family, judged } = self;
        if exact.is_none() && subtree.is_none() && family.is_none() {
            return true;
        }
        let Some(cwd) = glance.cwd.as_deref() else { return false };
        *judged.entry(cwd).or_insert_with(|| {
            let cwd = resolved(Path::new(cwd));
            let is_kin = |(folder, repository): &(PathBuf, Option<Repository>)| {
                match (repository, Repository::around(&cwd)) {
                    (Some(ours), Ok(theirs)) => ours.common == theirs.common,
                    // A worktree that has been reaped is known only by where it was.
                    (Some(ours), Err(_)) => cwd.starts_with(&ours.root),
                    (None, _) => cwd.starts_with(folder),
                }
            };
            exact.as_ref().is_none_or(|exact| cwd == *exact)
                && subtree.as_ref().is_none_or(|top| cwd.starts_with(top))
                && family.as_ref().is_none_or(is_kin)
        })
    }
}
