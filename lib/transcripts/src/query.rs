//! Filtering the transcripts of a catalog, and splitting the result into pages.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use grid_model::{BeadId, Code};
use serde::de::{Deserializer, Error};
use serde::{Deserialize, Serialize};

use crate::catalog::Catalog;
use crate::folder_filter::{FolderFilter, Scope};
use crate::homes::{Harness, Homes, Locator};
use crate::overview::{Depth, Overview, Preview};
use crate::session::{Trigger, Workspace};

/// How many generations of subagents are followed. The limit also ends a cycle of parents.
const MAX_GENERATIONS: usize = 16;

/// The parameters of `sessions.discover`, which `docs/reference/protocol.md` describes.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Query {
    /// `None` selects all agents.
    #[serde(deserialize_with = "deserialize_harnesses")]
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

/// Skips the agents that only the protocol knows, since they have no sessions here.
fn deserialize_harnesses<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<Vec<Harness>>, D::Error> {
    let names = Option::<Vec<String>>::deserialize(from)?.unwrap_or_default();
    if names.is_empty() {
        return Ok(None);
    }
    let mut harnesses = Vec::new();
    for name in &names {
        match Harness::named(name) {
            Ok(harness) => harnesses.push(harness),
            Err(problem) if problem.code == Code::Unsupported => {}
            Err(problem) => return Err(D::Error::custom(problem)),
        }
    }
    Ok(Some(harnesses))
}

/// A conversation in a listing.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Descriptor {
    pub locator: Locator,
    pub cwd: Option<String>,
    pub title: Option<String>,
    pub updated_at_ms: i64,
    /// Always null, since counting would mean reading the whole file.
    message_count: (),
    model: Option<String>,
    trigger: Trigger,
    workspace: Workspace,
    latest_message_candidates: Vec<Preview>,
    #[serde(skip_serializing_if = "Option::is_none")]
    preview_candidates: Option<Vec<Preview>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_session_id: Option<String>,
    child_session_count: usize,
    /// The bead that grid ran the conversation for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bead: Option<BeadId>,
}

/// Says what a page covers, so that a client can tell whether it has seen all matches.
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

/// A position in the order of a listing, which is newest first and then by path.
///
/// A cursor holds a position, so that pages do not shift when sessions come and go.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position<'a> {
    updated_at_ms: Reverse<i64>,
    path: &'a str,
}

impl<'a> Position<'a> {
    fn of(overview: &'a Overview) -> Self {
        let path = overview.locator.path().to_str().unwrap_or("");
        Self { updated_at_ms: Reverse(overview.updated_at_ms), path }
    }

    fn from_cursor(cursor: &'a str) -> Result<Self> {
        if let Some((time, path)) = cursor.split_once(':')
            && let Ok(time) = time.parse()
        {
            return Ok(Self { updated_at_ms: Reverse(time), path });
        }
        bail!(Code::BadInput.error("the cursor is not one that discover gave"))
    }

    fn to_cursor(self) -> String {
        format!("{}:{}", self.updated_at_ms.0, self.path)
    }
}

/// Which sessions of a catalog are subagents of which, by their ids.
#[derive(Default)]
struct Lineage<'a> {
    parents: HashMap<&'a str, &'a str>,
    child_counts: HashMap<&'a str, usize>,
}

impl<'a> Lineage<'a> {
    fn of(catalog: &'a Catalog) -> Self {
        let mut lineage = Self::default();
        for overview in catalog.overviews() {
            if let Some(parent) = &overview.parent {
                lineage.parents.insert(&overview.locator.session_id, parent);
                *lineage.child_counts.entry(parent).or_default() += 1;
            }
        }
        lineage
    }

    /// Whether the session `id` is `root` or descends from it.
    fn is_under(&self, id: &str, root: &str) -> bool {
        let ancestors = std::iter::successors(Some(id), |id| self.parents.get(id).copied());
        ancestors.take(MAX_GENERATIONS).any(|ancestor| ancestor == root)
    }

    fn child_count(&self, id: &str) -> usize {
        self.child_counts.get(id).copied().unwrap_or(0)
    }
}

impl Query {
    /// An empty catalog that, once it has been scanned, can answer this query.
    pub fn catalog(&self, default_homes: &Homes) -> Catalog {
        let homes = self.homes.clone().unwrap_or_default().or(default_homes);
        let depth = if self.wants_previews() { Depth::Search } else { Depth::Listing };
        Catalog::new(&homes, self.harnesses.as_deref(), depth)
    }

    /// The page of matches that follows the query's cursor.
    pub fn page(&self, catalog: &Catalog) -> Result<Page> {
        let lineage = Lineage::of(catalog);
        let mut matches = self.matches(catalog, &lineage);
        let total_matched = matches.len();
        if let Some(cursor) = &self.cursor {
            let after = Position::from_cursor(cursor)?;
            matches.retain(|(position, _)| *position > after);
        }
        matches.sort_unstable_by_key(|(position, _)| *position);
        let limit = self.limit.unwrap_or(usize::MAX);
        let truncated = matches.len() > limit;
        matches.truncate(limit);

        let next_cursor = match matches.last() {
            Some((position, _)) if truncated => Some(position.to_cursor()),
            _ => None,
        };
        let sessions: Vec<_> = matches
            .iter()
            .map(|(_, overview)| self.describe(overview, catalog, &lineage))
            .collect();
        let receipt = Receipt {
            returned: sessions.len(),
            total_matched,
            truncated,
            searched_previews: self.search_previews,
            requested_after_ms: self.updated_after_ms,
            requested_before_ms: self.updated_before_ms,
            requested_limit: self.limit,
            oldest_returned_ms: sessions.last().map(|session| session.updated_at_ms),
            newest_returned_ms: sessions.first().map(|session| session.updated_at_ms),
        };
        Ok(Page { sessions, next_cursor, receipt })
    }

    fn wants_previews(&self) -> bool {
        self.search_previews || self.include_topic_candidates
    }

    /// The sessions that pass all filters, in no order.
    fn matches<'a>(
        &self,
        catalog: &'a Catalog,
        lineage: &Lineage,
    ) -> Vec<(Position<'a>, &'a Overview)> {
        // Only the protocol's other agents have profiles.
        if self.profile.is_some() {
            return Vec::new();
        }
        let mut folders = FolderFilter::new(
            self.workspace.as_deref(),
            self.workspace_subtree.as_ref(),
            self.workspace_family.as_ref(),
        );
        let search = self.query.as_ref().map(|search| search.trim().to_lowercase());
        catalog
            .overviews()
            .filter(|overview| {
                self.matches_time(overview) && self.matches_lineage(overview, lineage)
            })
            .filter(|overview| folders.accepts(overview.cwd.as_deref()))
            .filter(|overview| {
                search.as_ref().is_none_or(|search| self.mentions(overview, catalog, search))
            })
            .map(|overview| (Position::of(overview), overview))
            .collect()
    }

    fn matches_time(&self, overview: &Overview) -> bool {
        self.updated_after_ms.is_none_or(|after| overview.updated_at_ms >= after)
            && self.updated_before_ms.is_none_or(|before| overview.updated_at_ms <= before)
    }

    fn matches_lineage(&self, overview: &Overview, lineage: &Lineage) -> bool {
        match &self.root_session_id {
            Some(root) => lineage.is_under(&overview.locator.session_id, root),
            None => self.include_child_sessions || overview.parent.is_none(),
        }
    }

    /// Whether a session mentions `search`, which is in lower case.
    fn mentions(&self, overview: &Overview, catalog: &Catalog, search: &str) -> bool {
        let Overview { locator, cwd, model, first_previews, last_previews, .. } = overview;
        let contains = |text: &str| text.to_lowercase().contains(search);
        let mut previews = first_previews.iter().chain(last_previews);
        contains(locator.harness.name())
            || contains(&locator.session_id)
            || [catalog.codex.title(overview), cwd.as_ref(), model.as_ref()]
                .into_iter()
                .flatten()
                .any(|text| contains(text))
            || (self.search_previews && previews.any(|preview| contains(&preview.content)))
    }

    fn describe(&self, overview: &Overview, catalog: &Catalog, lineage: &Lineage) -> Descriptor {
        Descriptor {
            locator: overview.locator.clone(),
            cwd: overview.cwd.clone(),
            title: catalog.codex.title(overview).cloned(),
            updated_at_ms: overview.updated_at_ms,
            message_count: (),
            model: overview.model.clone(),
            trigger: if overview.parent.is_some() { Trigger::Parent } else { Trigger::Unknown },
            workspace: Workspace::of(overview.cwd.clone()),
            latest_message_candidates: overview.last_previews.clone(),
            preview_candidates: self.wants_previews().then(|| overview.first_previews.clone()),
            parent_session_id: overview.parent.clone(),
            child_session_count: lineage.child_count(&overview.locator.session_id),
            bead: None,
        }
    }
}
