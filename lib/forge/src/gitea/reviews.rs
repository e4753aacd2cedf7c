//! Verdicts and threads, from Gitea's reviews and their comments.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, bail};
use grid_model::pr::{Comment, Remark, Review, Thread, Verdict};
use grid_model::{Code, signature};
use serde::Deserialize;
use serde_json::json;

use super::client::Gitea;
use super::pulls::Pull;
use super::writers::{User, Writers};
use crate::interface::ThreadReply;
use crate::latest::last_of_each;

/// What reviewers have said on a pull request, and not taken back or resolved.
pub(super) struct Feedback {
    pub(super) reviews: Vec<Review>,
    pub(super) threads: Vec<Thread>,
    pub(super) remarks: Vec<Remark>,
}

#[derive(Deserialize)]
pub(super) struct PullReview {
    pub(super) id: u64,
    /// A request for a team's review has no user.
    pub(super) user: Option<User>,
    pub(super) state: String,
    pub(super) body: String,
    pub(super) dismissed: bool,
    /// Whether the review counts towards the approvals that the base requires.
    pub(super) official: bool,
    comments_count: u64,
}

#[derive(Deserialize)]
struct ReviewComment {
    id: u64,
    user: Option<User>,
    body: String,
    path: String,
    /// The line in the new file, or zero.
    position: u64,
    /// The line in the old file, or zero.
    original_position: u64,
    resolver: Option<User>,
}

/// The line of a diff that a comment is on.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Location {
    path: String,
    new_line: u64,
    old_line: u64,
}

impl Location {
    fn line(&self) -> Option<u64> {
        match self.new_line.max(self.old_line) {
            0 => None,
            line => Some(line),
        }
    }
}

impl PullReview {
    fn verdict(&self) -> Option<Verdict> {
        match self.state.as_str() {
            "APPROVED" => Some(Verdict::Approved),
            "REQUEST_CHANGES" => Some(Verdict::ChangesRequested),
            _ => None,
        }
    }

    /// Whether it has comments beyond the answers that grid made it for.
    fn has_comments_of_people(&self) -> bool {
        self.comments_count > signature::keys_in(&self.body).len() as u64
    }
}

pub(super) fn login_of(user: &Option<User>) -> String {
    user.as_ref().map_or("ghost", |user| &user.login).into()
}

impl Gitea<'_> {
    pub(super) fn reviews(&self, number: u64) -> Result<Vec<PullReview>> {
        self.api.list(&self.api.repo_path(format!("/pulls/{number}/reviews")))
    }

    /// Gitea's API cannot add to a thread, so the answers are a review with a comment on each line.
    pub(super) fn reply_in_one_review(&self, number: u64, replies: &[ThreadReply]) -> Result<()> {
        if self.reviews(number)?.iter().any(|review| review.state == "PENDING") {
            bail!(
                Code::Unsupported.error("that would submit a review that is still being written")
            );
        }
        let mut comments = Vec::new();
        for reply in replies {
            let (new_line, old_line) = reply.thread.split_once('/').unwrap_or_default();
            comments.push(json!({
                "path": reply.path,
                "new_position": new_line.parse::<u64>()?,
                "old_position": old_line.parse::<u64>()?,
                "body": format!("{}\n\n{}", reply.quote, reply.body()),
            }));
        }
        let keys: Vec<&str> = replies.iter().map(|reply| reply.key).collect();
        let body =
            signature::signed(&format!("{} The agent has answered.", signature::OF_GRID), &keys);
        let path = self.api.repo_path(format!("/pulls/{number}/reviews"));
        self.api.post(&path, &json!({ "event": "COMMENT", "body": body, "comments": comments }))?;
        Ok(())
    }

    pub(super) fn feedback(&self, pull: &Pull, writers: &mut Writers) -> Result<Feedback> {
        let path = self.api.repo_path(format!("/pulls/{}/reviews", pull.number));
        let mut submitted = self.reviews(pull.number)?;
        submitted.retain(|review| review.state != "PENDING");
        let remarks = self.remarks(pull, Some(&submitted), writers)?;
        let official = submitted.iter().filter(|review| review.official);
        let official_reviewers: HashSet<_> =
            official.map(|review| login_of(&review.user)).collect();
        let mut comment_by = |user: &Option<User>, id: String, body: String| -> Result<Comment> {
            let author = login_of(user);
            let is_official = official_reviewers.contains(&author);
            let official_on = if is_official { Some(pull.base.branch.as_str()) } else { None };
            let can_write = writers.can_push(&author, official_on)?;
            Ok(Comment { id, author, can_write, bot: false, body })
        };

        let mut reviews = Vec::new();
        let with_verdict = submitted.iter().filter(|review| review.verdict().is_some());
        for review in last_of_each(with_verdict, |review| login_of(&review.user)) {
            if !review.dismissed
                && let Some(verdict) = review.verdict()
            {
                let id = format!("review-{}", review.id);
                let comment = comment_by(&review.user, id, review.body.clone())?;
                reviews.push(Review { verdict, comment });
            }
        }

        let mut threads = Vec::new();
        for review in submitted.iter().filter(|review| review.has_comments_of_people()) {
            // This list is not paged. Replies are in it, whoever wrote them.
            let review_comments = self.api.get(&format!("{path}/{}/comments", review.id))?;
            for (location, thread) in unresolved_threads(review_comments) {
                let mut comments = Vec::new();
                for ReviewComment { id, user, body, .. } in thread {
                    comments.push(comment_by(&user, format!("comment-{id}"), body)?);
                }
                let id = Some(format!("{}/{}", location.new_line, location.old_line));
                threads.push(Thread { id, line: location.line(), path: location.path, comments });
            }
        }
        Ok(Feedback { reviews, threads, remarks })
    }
}

/// Gitea has no threads. It shows a review's comments on one line together, and marks the first of
/// them when they are resolved.
fn unresolved_threads(mut comments: Vec<ReviewComment>) -> BTreeMap<Location, Vec<ReviewComment>> {
    comments.sort_by_key(|comment| comment.id);
    let mut threads: BTreeMap<Location, Vec<ReviewComment>> = BTreeMap::new();
    for comment in comments {
        let location = Location {
            path: comment.path.clone(),
            new_line: comment.position,
            old_line: comment.original_position,
        };
        threads.entry(location).or_default().push(comment);
    }
    threads.retain(|_, thread| thread[0].resolver.is_none());
    threads
}
