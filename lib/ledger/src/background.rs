//! What the ledger has around a bead that its agent should know.

use anyhow::Result;
use grid_model::{Bead, text};
use serde::Serialize;

use crate::ledger::Ledger;

/// The latest comments that are given, and the most of each text.
const MOST_COMMENTS: usize = 30;
const TEXT_BYTES: usize = 16 << 10;

/// A prompt's `background`.
#[derive(Default, PartialEq, Serialize)]
pub struct Background {
    parents: Vec<Parent>,
    comments: Vec<Comment>,
}

#[derive(PartialEq, Serialize)]
struct Parent {
    id: String,
    title: String,
    description: String,
}

#[derive(PartialEq, Serialize)]
struct Comment {
    author: String,
    text: String,
}

impl Ledger<'_> {
    /// The store is asked only if the bead shows that it has a parent or comments.
    pub fn background(&self, bead: &Bead) -> Result<Background> {
        let mut background = Background::default();
        for parent in self.get_all(&Vec::from_iter(bead.parents()))? {
            background.parents.push(Parent {
                id: parent.text("id").into(),
                title: parent.text("title").into(),
                description: text::head(parent.text("description"), TEXT_BYTES).into(),
            });
        }
        let comments = self.store.comments(bead)?;
        for comment in &comments[comments.len().saturating_sub(MOST_COMMENTS)..] {
            let words = comment["text"].as_str().or(comment.as_str()).unwrap_or("");
            background.comments.push(Comment {
                author: comment["author"].as_str().unwrap_or("Someone").into(),
                text: text::head(words, TEXT_BYTES).into(),
            });
        }
        Ok(background)
    }
}
