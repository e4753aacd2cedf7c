//! GitHub's labelled issues, and who made them what they are.

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::gh::{Github, RepositoryName, unreadable_answer};
use crate::issue::{Dependency, Issue, Trust};

const QUERY: &str = "query GridIssues($owner: String!, $name: String!, $label: String!, $after: String) { \
    repository(owner: $owner, name: $name) { \
      issues(first: 50, after: $after, states: [OPEN], labels: [$label]) { \
        pageInfo { hasNextPage endCursor } \
        nodes { number url title body updatedAt labels(first: 100) { nodes { name } } \
          timelineItems(last: 100, itemTypes: [LABELED_EVENT, RENAMED_TITLE_EVENT]) { nodes { \
            ... on LabeledEvent { at: createdAt by: actor { login } label { name } } \
            ... on RenamedTitleEvent { at: createdAt by: actor { login } } } } \
          userContentEdits(first: 100) { nodes { at: editedAt by: editor { login } } } } } } }";

/// The size of the lists that are asked for within an issue.
const PAGE_SIZE: usize = 100;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct IssueNode {
    number: u64,
    url: String,
    title: String,
    body: String,
    updated_at: Timestamp,
    labels: Nodes<Label>,
    timeline_items: Nodes<Act>,
    user_content_edits: Nodes<Act>,
}

#[derive(Deserialize)]
struct Nodes<T> {
    nodes: Vec<T>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

/// The adding of a label or, without one, an edit.
#[derive(Deserialize)]
struct Act {
    at: Timestamp,
    by: Option<Account>,
    label: Option<Label>,
}

#[derive(Deserialize)]
struct Account {
    login: String,
}

impl Github<'_> {
    pub(super) fn labelled_issues(&self, label: &str) -> Result<Vec<Issue>> {
        let RepositoryName { owner, name, .. } = self.repository_name();
        let mut issues = Vec::new();
        let mut cursor: Option<String> = None;
        loop {
            let mut variables = vec![("owner", owner), ("name", name), ("label", label)];
            variables.extend(cursor.as_deref().map(|cursor| ("after", cursor)));
            let page = self.graphql(QUERY, &variables, |_| false)?["repository"]["issues"].take();
            for node in Nodes::<IssueNode>::deserialize(&page).map_err(unreadable_answer)?.nodes {
                issues.push(self.issue_of(&node, label)?);
            }
            let next = page["pageInfo"]["endCursor"].as_str().map(String::from);
            if page["pageInfo"]["hasNextPage"] != true {
                return Ok(issues);
            }
            if next.is_none() || next == cursor {
                return Err(unreadable_answer("its pages do not advance").into());
            }
            cursor = next;
        }
    }

    fn issue_of(&self, node: &IssueNode, label: &str) -> Result<Issue> {
        let issue = Issue {
            number: node.number,
            url: node.url.clone(),
            title: node.title.clone(),
            body: node.body.clone(),
            labels: node.labels.nodes.iter().map(|label| label.name.clone()).collect(),
            trust: Trust::None,
            after: Vec::new(),
            after_elsewhere: Vec::new(),
        };
        issue.completed(self.station, label, node.updated_at, |issue| {
            issue.trust = self.trust_in(node, label)?;
            for page in 1.. {
                let path = format!("/issues/{}/dependencies/blocked_by", node.number);
                let listed =
                    self.rest_unless_refused(&format!("{path}?per_page={PAGE_SIZE}&page={page}"))?;
                let listed =
                    Option::<Vec<Dependency>>::deserialize(listed).map_err(unreadable_answer)?;
                let is_last = listed.as_ref().is_none_or(|listed| listed.len() < PAGE_SIZE);
                issue.add_dependencies(listed.unwrap_or_default());
                if is_last {
                    break;
                }
            }
            Ok(())
        })
    }

    fn trust_in(&self, node: &IssueNode, label: &str) -> Result<Trust> {
        let is_by_writer = |act: &Act| match &act.by {
            Some(account) => self.may_push(&account.login),
            None => Ok(false),
        };
        let gives_label =
            |act: &&Act| act.label.as_ref().is_some_and(|it| it.name.eq_ignore_ascii_case(label));
        let events = &node.timeline_items.nodes;
        let Some(labelling) = events.iter().rfind(gives_label) else { return Ok(Trust::None) };
        if !is_by_writer(labelling)? {
            return Ok(Trust::None);
        }
        let edits = &node.user_content_edits.nodes;
        for edit in events.iter().chain(edits).filter(|act| act.label.is_none()) {
            if edit.at >= labelling.at && !is_by_writer(edit)? {
                return Ok(Trust::LabelOnly);
            }
        }
        // A flood of edits could push one off the page.
        Ok(if edits.len() < PAGE_SIZE { Trust::Whole } else { Trust::LabelOnly })
    }

    pub(super) fn state_of_issue(&self, number: u64) -> Result<Option<String>> {
        let issue: Value = self.rest_unless_refused(&format!("/issues/{number}"))?;
        Ok(issue["state"].as_str().map(String::from))
    }
}
