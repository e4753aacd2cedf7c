//! The GraphQL queries behind a report, and their pages.

use anyhow::{Result, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::gh::{Github, ROLLUP, RepositoryName, unreadable_answer};

/// The most pull requests that one query asks for. Each asks for about 720 nodes, of the 500,000 that
/// GitHub allows. The tighter limit is the ten seconds that GitHub gives to one query.
pub(super) const PULLS_PER_QUERY: usize = 25;

/// A paged list in some type of node. GraphQL calls that a connection.
pub(super) struct Connection {
    /// The type of the node that has the list.
    parent_type: &'static str,
    field: &'static str,
    /// GitHub charges for each node that could come, so a list of lists starts with a small page.
    first_page_size: u32,
    /// Further arguments of the field, each after a comma.
    more_arguments: &'static str,
    /// The fields that are asked of each item.
    item_fields: fn() -> String,
}

pub(super) const CHECKS: Connection = Connection {
    parent_type: "StatusCheckRollup",
    field: "contexts",
    first_page_size: 100,
    more_arguments: "",
    item_fields: || {
        "__typename \
         ... on StatusContext { context state description targetUrl } \
         ... on CheckRun { databaseId name conclusion detailsUrl title summary text \
           checkSuite { app { slug } workflowRun { databaseId event workflow { name } } } }"
            .into()
    },
};

pub(super) const REVIEWS: Connection = Connection {
    parent_type: "PullRequest",
    field: "reviews",
    first_page_size: 100,
    more_arguments: ", states: [APPROVED, CHANGES_REQUESTED, DISMISSED, COMMENTED]",
    item_fields: || "id state body author { __typename login } authorCanPushToRepository".into(),
};

pub(super) const THREADS: Connection = Connection {
    parent_type: "PullRequest",
    field: "reviewThreads",
    first_page_size: 20,
    more_arguments: "",
    item_fields: || format!("id isResolved path line originalLine {}", COMMENTS.first_page()),
};

pub(super) const COMMENTS: Connection = Connection {
    parent_type: "PullRequestReviewThread",
    field: "comments",
    first_page_size: 20,
    more_arguments: "",
    item_fields: || {
        "id fullDatabaseId state body author { __typename login } \
         pullRequestReview { author { __typename login } authorCanPushToRepository }"
            .into()
    },
};

pub(super) const PLAIN_COMMENTS: Connection = Connection {
    parent_type: "PullRequest",
    field: "comments",
    first_page_size: 100,
    more_arguments: "",
    item_fields: || "id body author { __typename login }".into(),
};

impl Connection {
    /// The part of a query that asks for the first page.
    fn first_page(&self) -> String {
        self.page(&format!("first: {}", self.first_page_size))
    }

    /// The query for the page that follows the cursor `$after`, in the node `$id`.
    fn next_page_query(&self) -> String {
        format!(
            "query GridPage($id: ID!, $after: String!) {{ node(id: $id) {{ ... on {} {{ {} }} }} }}",
            self.parent_type,
            self.page("first: 100, after: $after"),
        )
    }

    fn page(&self, range: &str) -> String {
        let Self { field, more_arguments, .. } = self;
        let item_fields = (self.item_fields)();
        format!(
            "{field}({range}{more_arguments}) \
             {{ pageInfo {{ hasNextPage endCursor }} nodes {{ {item_fields} }} }}"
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

/// The query for these pull requests of the repository `$owner/$name`.
fn report_query(numbers: &[i32]) -> String {
    let pulls: String = numbers
        .iter()
        .map(|number| format!("pr{number}: pullRequest(number: {number}) {{ ...Pull }} "))
        .collect();
    let checks = CHECKS.first_page();
    let reviews = REVIEWS.first_page();
    let threads = THREADS.first_page();
    let comments = PLAIN_COMMENTS.first_page();
    format!(
        "query GridReport($owner: String!, $name: String!) {{ \
           repository(owner: $owner, name: $name) {{ {pulls}}} }} \
         fragment Pull on PullRequest {{ id number url state headRefOid baseRefName mergeable \
           commits(last: 1) {{ nodes {{ commit {{ oid statusCheckRollup {{ id {checks} }} }} }} }} \
           {reviews} {threads} {comments} }}"
    )
}

/// Whether the rest of an answer is good in spite of this error.
fn is_harmless(error: &Value) -> bool {
    let Some(path) = error["path"].as_array() else { return false };
    let is_unknown_number =
        error["type"] == "NOT_FOUND" && path.len() == 2 && path[0] == "repository";
    // The token may not see the checks, one of them, or the workflow that the check comes from.
    let is_within_check = path.iter().any(|step| step == ROLLUP || step == "contexts");
    is_unknown_number || is_within_check
}

impl Github<'_> {
    /// Those of these pull requests that exist, with the first page of each of their lists.
    pub(super) fn query_pulls<T: DeserializeOwned>(&self, numbers: &[i32]) -> Result<Vec<T>> {
        let RepositoryName { owner, name, .. } = self.repository_name();
        let variables = [("owner", owner), ("name", name)];
        let data = self.graphql(&report_query(numbers), &variables, is_harmless)?;
        let Some(by_alias) = data["repository"].as_object() else {
            bail!(unreadable_answer("it has no repository"));
        };
        let mut pulls = Vec::new();
        for pull in by_alias.values() {
            if !pull.is_null() {
                pulls.push(T::deserialize(pull).map_err(unreadable_answer)?);
            }
        }
        Ok(pulls)
    }

    /// The branch's `Ref`, with its rules and the first page of its checks. It is null if there is none.
    pub(super) fn query_base(&self, branch: &str) -> Result<Value> {
        let RepositoryName { owner, name, .. } = self.repository_name();
        let query = format!(
            "query GridBase($owner: String!, $name: String!, $ref: String!) {{ \
               repository(owner: $owner, name: $name) {{ ref(qualifiedName: $ref) {{ \
                 refUpdateRule {{ requiredStatusCheckContexts }} \
                 rules(first: 100) {{ nodes {{ parameters {{ ... on RequiredStatusChecksParameters \
                   {{ requiredStatusChecks {{ context }} }} }} }} }} \
                 target {{ ... on Commit {{ statusCheckRollup {{ id {} }} }} }} }} }} }}",
            CHECKS.first_page()
        );
        let variables =
            [("owner", owner), ("name", name), ("ref", &format!("refs/heads/{branch}"))];
        // A token may be refused any of the three parts.
        let is_of_a_part = |error: &Value| error["path"].as_array().is_some_and(|it| it.len() > 2);
        Ok(self.graphql(&query, &variables, is_of_a_part)?["repository"]["ref"].take())
    }

    /// All items of a list in the node `parent_id`, given the list's first page.
    pub(super) fn all_pages<T: DeserializeOwned>(
        &self,
        list: &Connection,
        parent_id: &str,
        first_page: Page<T>,
    ) -> Result<Vec<T>> {
        let Page { mut page_info, mut nodes } = first_page;
        while page_info.has_next_page {
            let cursor = page_info.end_cursor.as_deref().unwrap_or("");
            let variables = [("id", parent_id), ("after", cursor)];
            let data = self.graphql(&list.next_page_query(), &variables, is_harmless)?;
            let page =
                Page::<T>::deserialize(&data["node"][list.field]).map_err(unreadable_answer)?;
            if page.page_info.end_cursor == page_info.end_cursor {
                bail!(unreadable_answer("its pages do not advance"));
            }
            nodes.extend(page.nodes);
            page_info = page.page_info;
        }
        Ok(nodes)
    }
}
