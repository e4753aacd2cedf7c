//! The GraphQL queries behind a report, and their pages.

use anyhow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Github;
use super::gh::garbled;

/// A pull request asks for about 620 nodes, of the 500,000 that GitHub allows. The tighter limit
/// is the ten seconds that it gives to one query.
pub(super) const BATCH: usize = 25;

/// A paged list in some kind of node.
pub(super) struct List {
    on: &'static str,
    field: &'static str,
    /// The size of the first page. GitHub charges for each thread that could come, used or not.
    first: u32,
    filter: &'static str,
    nodes: fn() -> String,
}

pub(super) const CHECKS: List = List {
    on: "StatusCheckRollup",
    field: "contexts",
    first: 100,
    filter: "",
    nodes: || {
        "__typename \
         ... on StatusContext { context state description targetUrl } \
         ... on CheckRun { databaseId name conclusion detailsUrl title summary text \
           checkSuite { app { slug } workflowRun { event workflow { name } } } }"
            .into()
    },
};

pub(super) const REVIEWS: List = List {
    on: "PullRequest",
    field: "reviews",
    first: 100,
    filter: ", states: [APPROVED, CHANGES_REQUESTED, DISMISSED]",
    nodes: || "id state body author { login } authorCanPushToRepository".into(),
};

pub(super) const THREADS: List = List {
    on: "PullRequest",
    field: "reviewThreads",
    first: 20,
    filter: "",
    nodes: || format!("id isResolved path line originalLine {}", COMMENTS.first_page()),
};

pub(super) const COMMENTS: List = List {
    on: "PullRequestReviewThread",
    field: "comments",
    first: 20,
    filter: "",
    nodes: || {
        "id state body author { login } \
         pullRequestReview { author { login } authorCanPushToRepository }"
            .into()
    },
};

impl List {
    fn first_page(&self) -> String {
        self.page(&format!("first: {}", self.first))
    }

    fn page(&self, range: &str) -> String {
        let (field, filter, nodes) = (self.field, self.filter, (self.nodes)());
        format!(
            "{field}({range}{filter}) {{ pageInfo {{ hasNextPage endCursor }} nodes {{ {nodes} }} }}"
        )
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Page<T> {
    page_info: PageInfo,
    nodes: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageInfo {
    has_next_page: bool,
    end_cursor: Option<String>,
}

/// A number that is no pull request's, or a check or its origin that the token may not see.
fn is_harmless(error: &Value) -> bool {
    let path = error["path"].as_array().map_or(&[][..], Vec::as_slice);
    (error["type"] == "NOT_FOUND" && path.len() == 2 && path[0] == "repository")
        || path.windows(2).any(|steps| steps[0] == "contexts" && steps[1] == "nodes")
}

impl Github<'_> {
    /// Those of these pull requests that exist, with the first page of each list.
    pub(super) fn pulls<T: DeserializeOwned>(&self, numbers: &[i32]) -> Result<Vec<T>> {
        let pulls: String = numbers
            .iter()
            .map(|number| format!("pr{number}: pullRequest(number: {number}) {{ ...Pull }} "))
            .collect();
        let [checks, reviews, threads] = [CHECKS, REVIEWS, THREADS].map(|list| list.first_page());
        let query = format!(
            "query GridReport($owner: String!, $name: String!) {{ \
               repository(owner: $owner, name: $name) {{ {pulls}}} }} \
             fragment Pull on PullRequest {{ id number url state headRefOid baseRefName mergeable \
               commits(last: 1) {{ nodes {{ commit {{ oid statusCheckRollup {{ id {checks} }} }} }} }} \
               {reviews} {threads} }}"
        );
        let [_, owner, name] = self.parts();
        let data = self.graphql(&query, [("owner", owner), ("name", name)], is_harmless)?;
        let pulls =
            data["repository"].as_object().ok_or_else(|| garbled("it has no repository"))?;
        let existing = pulls.values().filter(|pull| !pull.is_null());
        Ok(existing.map(T::deserialize).collect::<Result<_, _>>().map_err(garbled)?)
    }

    /// All of a list in the node `id`, given its first page.
    pub(super) fn all<T: DeserializeOwned>(
        &self,
        list: &List,
        id: &str,
        first: Page<T>,
    ) -> Result<Vec<T>> {
        let Page { mut page_info, mut nodes } = first;
        while page_info.has_next_page {
            let query = format!(
                "query GridPage($id: ID!, $after: String!) {{ node(id: $id) {{ ... on {} {{ {} }} }} }}",
                list.on,
                list.page("first: 100, after: $after"),
            );
            let variables = [("id", id), ("after", page_info.end_cursor.as_deref().unwrap_or(""))];
            let data = self.graphql(&query, variables, is_harmless)?;
            let page = Page::<T>::deserialize(&data["node"][list.field]).map_err(garbled)?;
            if page.page_info.end_cursor == page_info.end_cursor {
                return Err(garbled("its pages do not advance").into());
            }
            nodes.extend(page.nodes);
            page_info = page.page_info;
        }
        Ok(nodes)
    }
}
