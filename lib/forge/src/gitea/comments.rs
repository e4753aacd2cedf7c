//! Gitea's plain comments, and its reviews that only comment.

use anyhow::Result;
use grid_model::pr::{Comment, PrState, Remark};
use serde::Deserialize;

use super::client::Gitea;
use super::pulls::Pull;
use super::reviews::{PullReview, login_of};
use super::writers::{User, Writers};
use crate::cache;

#[derive(Deserialize)]
struct PlainComment {
    id: u64,
    user: Option<User>,
    body: String,
}

impl Gitea<'_> {
    /// They are asked for only when the pull request shows a change. `reviews` are its submitted ones,
    /// if those have been read.
    pub(super) fn remarks(
        &self,
        pull: &Pull,
        reviews: Option<&[PullReview]>,
        writers: &mut Writers,
    ) -> Result<Vec<Remark>> {
        let mut state = format!("{} {} {:?}", pull.comments, pull.updated_at, pull.state());
        for review in reviews.unwrap_or_default() {
            state += &format!(" {} {} {}", review.id, review.dismissed, review.body.len());
        }
        if pull.comments == 0 && reviews.is_some_and(<[_]>::is_empty) {
            return Ok(Vec::new());
        }
        let subject = format!("{} {}", self.address(), pull.number);
        cache::unless_changed(self.station, &subject, &state, || match reviews {
            Some(reviews) => self.read_remarks(pull, reviews, writers),
            None => self.read_remarks(pull, &self.reviews(pull.number)?, writers),
        })
    }

    fn read_remarks(
        &self,
        pull: &Pull,
        reviews: &[PullReview],
        writers: &mut Writers,
    ) -> Result<Vec<Remark>> {
        let mut remark = |review, id, user: &Option<User>, body: &str| -> Result<Remark> {
            let author = login_of(user);
            let is_official = reviews.iter().any(|it| it.official && login_of(&it.user) == author);
            let official_on = if is_official { Some(pull.base.branch.as_str()) } else { None };
            let can_write = writers.can_push(&author, official_on)?;
            let comment = Comment { id, author, can_write, bot: false, body: body.into() };
            Ok(Remark { review, comment })
        };
        let mut remarks: Vec<Remark> = Vec::new();
        for (index, review) in reviews.iter().enumerate() {
            let author = login_of(&review.user);
            // Gitea marks a verdict as dismissed when its author gives another.
            let is_followed = reviews[index + 1..]
                .iter()
                .any(|later| later.state == "REQUEST_CHANGES" && login_of(&later.user) == author);
            if review.dismissed && !is_followed {
                continue;
            }
            let is_reason = review.state == "REQUEST_CHANGES"
                && (is_followed || pull.state() == PrState::Closed);
            if review.state == "APPROVED" {
                // An approval settles what its author had said before.
                remarks.retain(|it| it.comment.author != author || it.comment.is_own());
            } else if (review.state == "COMMENT" || is_reason) && !review.body.trim().is_empty() {
                remarks.push(remark(
                    true,
                    format!("review-{}", review.id),
                    &review.user,
                    &review.body,
                )?);
            }
        }
        if pull.comments > 0 {
            let path = self.api.repo_path(format!("/issues/{}/comments", pull.number));
            for PlainComment { id, user, body } in self.api.list(&path)? {
                remarks.push(remark(false, format!("comment-{id}"), &user, &body)?);
            }
        }
        Ok(remarks)
    }
}
