//! Verdicts and threads, from Gitea's reviews and their comments.

use std::collections::BTreeMap;

use anyhow::Result;
use grid_model::pr::{Comment, Review, Thread, Verdict};
use serde::Deserialize;

use super::pulls::Pull;
use super::writers::Writers;
use super::{Gitea, User};
use crate::last_of_each;

#[derive(Deserialize)]
struct Submitted {
    id: u64,
    /// Absent where a team was asked for a review.
    user: Option<User>,
    state: String,
    body: String,
    dismissed: bool,
    official: bool,
    comments_count: u64,
}

#[derive(Deserialize)]
struct Remark {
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

fn login(user: &Option<User>) -> String {
    user.as_ref().map_or("ghost", |user| &user.login).into()
}

impl Submitted {
    fn verdict(&self) -> Option<Verdict> {
        match &*self.state {
            "APPROVED" => Some(Verdict::Approved),
            "REQUEST_CHANGES" => Some(Verdict::ChangesRequested),
            _ => None,
        }
    }
}

impl Gitea<'_> {
    pub(super) fn reviews(
        &self,
        pull: &Pull,
        writers: &mut Writers,
    ) -> Result<(Vec<Review>, Vec<Thread>)> {
        let path = self.api.repo(format!("/pulls/{}/reviews", pull.number));
        let mut all: Vec<Submitted> = self.api.list(&path)?;
        all.retain(|review| review.state != "PENDING");
        let mut comment = |id, author: String, body| -> Result<Comment> {
            let is_official = all.iter().any(|it| it.official && login(&it.user) == author);
            let can_write = writers.has(&author, is_official.then_some(&pull.base.label))?;
            Ok(Comment { id, author, can_write, body })
        };

        let mut reviews = Vec::new();
        let verdicts = all.iter().filter_map(|review| Some((review, review.verdict()?)));
        for (review, verdict) in last_of_each(verdicts, |(review, _)| login(&review.user)) {
            if !review.dismissed {
                let id = format!("review-{}", review.id);
                let comment = comment(id, login(&review.user), review.body.clone())?;
                reviews.push(Review { verdict, comment });
            }
        }

        let mut threads = Vec::new();
        for review in all.iter().filter(|review| review.comments_count > 0) {
            // This list is not paged. Replies are in it, whoever wrote them.
            let remarks = self.api.get(&format!("{path}/{}/comments", review.id))?;
            for ((path, new, old), remarks) in unresolved(remarks) {
                let comments = remarks
                    .into_iter()
                    .map(|it| comment(format!("comment-{}", it.id), login(&it.user), it.body));
                let line = Some(new.max(old)).filter(|line| *line > 0);
                threads.push(Thread { path, line, comments: comments.collect::<Result<_>>()? });
            }
        }
        Ok((reviews, threads))
    }
}

/// Gitea has no threads. It shows a review's comments on one line together, and marks the first
/// of them when they are resolved.
fn unresolved(mut remarks: Vec<Remark>) -> BTreeMap<(String, u64, u64), Vec<Remark>> {
    remarks.sort_by_key(|remark| remark.id);
    let mut threads = BTreeMap::<_, Vec<_>>::new();
    for remark in remarks {
        let place = (remark.path.clone(), remark.position, remark.original_position);
        threads.entry(place).or_default().push(remark);
    }
    threads.retain(|_, remarks| remarks[0].resolver.is_none());
    threads
}
