//! What people have said on a pull request of GitHub's: verdicts, threads and comments.

use anyhow::Result;
use grid_model::pr::{Comment, PrState, Remark, Review, Thread, Verdict};
use serde::Deserialize;

use super::gh::Github;
use super::query::{COMMENTS, Page};
use crate::cache;
use crate::latest::last_of_each;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ThreadNode {
    id: String,
    is_resolved: bool,
    path: String,
    line: Option<u64>,
    original_line: Option<u64>,
    comments: Page<ReviewOrComment>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ReviewOrComment {
    id: String,
    /// The number by which the REST API knows a thread's comment.
    full_database_id: Option<String>,
    /// A plain comment has none.
    #[serde(default)]
    state: String,
    body: String,
    #[serde(flatten)]
    authorship: Authorship,
    /// For a comment, the authorship of the review that the comment is part of.
    pull_request_review: Option<Authorship>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Authorship {
    /// There is no author once the account has been deleted.
    author: Option<Actor>,
    #[serde(default)]
    author_can_push_to_repository: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Actor {
    login: String,
    #[serde(default, rename = "__typename")]
    kind: String,
}

impl ReviewOrComment {
    /// Only a review says whether its author may push. Each comment, a reply too, is part of a
    /// review.
    fn author_can_push(&self) -> bool {
        match &self.pull_request_review {
            Some(review) if review.author == self.authorship.author => {
                review.author_can_push_to_repository
            }
            _ => self.authorship.author_can_push_to_repository,
        }
    }

    fn into_comment(self) -> Comment {
        let can_write = self.author_can_push();
        let bot = self.authorship.author.as_ref().is_some_and(|actor| actor.kind == "Bot");
        let author = match self.authorship.author {
            Some(actor) => actor.login,
            None => "ghost".into(),
        };
        Comment { id: self.id, author, can_write, bot, body: self.body }
    }
}

impl Github<'_> {
    /// The reviews that only comment, and the plain comments. Also the reviews that asked for changes, if
    /// their author has asked for more since, or the pull request was turned down.
    pub(super) fn remarks(
        &self,
        reviews: &[ReviewOrComment],
        comments: Vec<ReviewOrComment>,
        state: PrState,
    ) -> Result<Vec<Remark>> {
        let is_closed = state == PrState::Closed;
        let mut remarks: Vec<Remark> = Vec::new();
        for (index, review) in reviews.iter().enumerate() {
            let comment = review.clone().into_comment();
            let asks_again = |later: &ReviewOrComment| {
                later.state == "CHANGES_REQUESTED"
                    && later.authorship.author == review.authorship.author
            };
            let is_followed =
                !comment.body.trim().is_empty() && reviews[index + 1..].iter().any(asks_again);
            match review.state.as_str() {
                // An approval settles what its author had said before.
                "APPROVED" => remarks.retain(|earlier| earlier.comment.author != comment.author),
                "COMMENTED" => remarks.push(Remark { review: true, comment }),
                "CHANGES_REQUESTED" if is_closed || is_followed => {
                    remarks.push(Remark { review: true, comment });
                }
                _ => {}
            }
        }
        for mut comment in comments.into_iter().map(ReviewOrComment::into_comment) {
            // It takes a request to find out, so only a comment that could reach the agent gets one.
            if (is_closed || comment.is_instruction()) && !comment.is_own() && !comment.bot {
                comment.can_write = self.could_author_push(&comment)?;
            }
            remarks.push(Remark { review: false, comment });
        }
        Ok(remarks)
    }

    fn could_author_push(&self, comment: &Comment) -> Result<bool> {
        let subject = format!("{} {}", self.repository, comment.id);
        cache::unless_changed(self.station, &subject, &comment.author, || {
            self.may_push(&comment.author)
        })
    }

    pub(super) fn may_push(&self, login: &str) -> Result<bool> {
        // A token that may not push itself is not told.
        let answer = self.rest_unless_refused(&format!("/collaborators/{login}/permission"))?;
        Ok(matches!(answer["permission"].as_str(), Some("admin" | "write")))
    }

    /// The thread, unless it is resolved or none of its comments has been submitted yet.
    pub(super) fn unresolved_thread(&self, node: ThreadNode) -> Result<Option<Thread>> {
        if node.is_resolved {
            return Ok(None);
        }
        let mut submitted = self.all_pages(&COMMENTS, &node.id, node.comments)?;
        submitted.retain(|comment| comment.state != "PENDING");
        if submitted.is_empty() {
            return Ok(None);
        }
        Ok(Some(Thread {
            id: submitted[0].full_database_id.clone(),
            path: node.path,
            line: node.line.or(node.original_line),
            comments: submitted.into_iter().map(ReviewOrComment::into_comment).collect(),
        }))
    }
}

/// Each reviewer's last verdict, unless that has been dismissed.
pub(super) fn latest_verdicts(mut reviews: Vec<ReviewOrComment>) -> Vec<Review> {
    reviews.retain(|review| review.state != "COMMENTED");
    let mut verdicts = Vec::new();
    for review in last_of_each(reviews, |review| review.authorship.author.clone()) {
        let verdict = match review.state.as_str() {
            "APPROVED" => Verdict::Approved,
            "CHANGES_REQUESTED" => Verdict::ChangesRequested,
            _ => continue,
        };
        verdicts.push(Review { verdict, comment: review.into_comment() });
    }
    verdicts
}
