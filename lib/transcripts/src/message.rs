//! The model of a message, which is the same for all agents.

use grid_model::report::Usage;
use serde::{Serialize, Serializer};
use serde_json::json;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    System,
    User,
    Assistant,
    Tool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Message {
    pub role: Role,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Content>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    /// The name of the tool that gave this result, if the transcript has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    #[serde(serialize_with = "as_map")]
    pub(crate) metadata: Metadata,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

/// Keys and values, in the order in which they were set. `docs/reference/sessions.md` lists the keys.
pub(crate) type Metadata = Vec<(&'static str, String)>;

pub(crate) fn as_map<S: Serializer>(pairs: &Metadata, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(key, value)| (key, value)))
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Content {
    Text(String),
    /// Used only if there is more than text.
    Parts(Vec<Part>),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Part {
    Text {
        text: String,
    },
    /// Any inline media, as a `data:` URL, or the address of an image.
    ImageUrl {
        #[serde(serialize_with = "as_url")]
        image_url: String,
    },
    /// The description of inline media that a client did not want.
    MediaReference {
        media_type: String,
        encoding: &'static str,
        encoded_bytes: usize,
        decoded_bytes: usize,
        omitted: bool,
    },
}

fn as_url<S: Serializer>(url: &str, serializer: S) -> Result<S::Ok, S::Error> {
    json!({ "url": url }).serialize(serializer)
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// The call's input, as JSON text.
    pub arguments: String,
}

impl Serialize for ToolCall {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Function<'a> {
            name: &'a str,
            arguments: &'a str,
        }
        #[derive(Serialize)]
        #[serde(tag = "type", rename = "function")]
        struct Call<'a> {
            id: &'a str,
            function: Function<'a>,
        }
        let function = Function { name: &self.name, arguments: &self.arguments };
        Call { id: &self.id, function }.serialize(serializer)
    }
}

impl Content {
    fn into_parts(self) -> Vec<Part> {
        match self {
            Self::Text(text) => vec![Part::Text { text }],
            Self::Parts(parts) => parts,
        }
    }
}

impl Message {
    pub(crate) fn new(role: Role) -> Self {
        Self { role, ..Self::default() }
    }

    pub(crate) fn with_text(role: Role, text: impl Into<String>) -> Self {
        Self { content: Some(Content::Text(text.into())), ..Self::new(role) }
    }

    /// The value of a key of the metadata.
    pub fn meta(&self, key: &str) -> Option<&str> {
        self.metadata.iter().find(|(known, _)| *known == key).map(|(_, value)| &**value)
    }

    /// Sets a key of the metadata, unless the value is empty.
    pub(crate) fn set_meta(&mut self, key: &'static str, value: impl Into<String>) {
        let value = value.into();
        if !value.is_empty() {
            self.metadata.retain(|(known, _)| *known != key);
            self.metadata.push((key, value));
        }
    }

    /// The pieces of the message's text, without media.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let whole = match &self.content {
            Some(Content::Text(text)) => Some(text.as_str()),
            _ => None,
        };
        let parts = match &self.content {
            Some(Content::Parts(parts)) => parts.as_slice(),
            _ => &[],
        };
        whole.into_iter().chain(parts.iter().filter_map(|part| match part {
            Part::Text { text } => Some(&**text),
            _ => None,
        }))
    }

    /// All of the message's text, with a line break between the pieces.
    pub fn text(&self) -> String {
        self.texts().collect::<Vec<_>>().join("\n")
    }

    pub(crate) fn has_text(&self) -> bool {
        self.texts().any(|text| !text.trim().is_empty())
    }

    /// Whether this is input that began or steered a turn, and not text that the program inserted.
    pub(crate) fn is_prompt(&self) -> bool {
        self.role == Role::User && self.meta("kind").is_none()
    }

    /// Adds a part to the content. Content that is only text stays one string.
    pub(crate) fn push(&mut self, part: Part) {
        match (&mut self.content, part) {
            (None, Part::Text { text }) => self.content = Some(Content::Text(text)),
            (Some(Content::Text(all)), Part::Text { text }) => all.extend(["\n", &text]),
            (_, part) => {
                let mut parts = self.content.take().map(Content::into_parts).unwrap_or_default();
                parts.push(part);
                self.content = Some(Content::Parts(parts));
            }
        }
    }

    /// The pieces of the message's text, for editing.
    pub(crate) fn texts_mut(&mut self) -> Vec<&mut String> {
        match &mut self.content {
            Some(Content::Text(text)) => vec![text],
            Some(Content::Parts(parts)) => parts
                .iter_mut()
                .filter_map(|part| match part {
                    Part::Text { text } => Some(text),
                    _ => None,
                })
                .collect(),
            None => Vec::new(),
        }
    }

    fn reasoning_mut(&mut self) -> Option<&mut String> {
        self.metadata.iter_mut().find(|(key, _)| *key == "reasoning").map(|(_, text)| text)
    }

    pub(crate) fn add_reasoning(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        match self.reasoning_mut() {
            Some(reasoning) => reasoning.extend(["\n", text]),
            None => self.set_meta("reasoning", text),
        }
    }

    /// Appends another block of the same answer.
    pub(crate) fn append_block(&mut self, block: Self) {
        if let Some(content) = block.content {
            for part in content.into_parts() {
                self.push(part);
            }
        }
        self.tool_calls.extend(block.tool_calls);
        // Each block repeats the usage and the reason for stopping, and the last one's are final.
        self.usage = block.usage.or(self.usage);
        for (key, value) in block.metadata {
            if key == "reasoning" {
                self.add_reasoning(&value);
            } else if key == "stop_reason" || self.meta(key).is_none() {
                self.set_meta(key, value);
            }
        }
    }

    /// Cuts the text, the reasoning and the arguments of each call to `max_chars` characters each.
    pub(crate) fn truncate(&mut self, max_chars: usize) {
        let mut is_truncated = false;
        let mut chars_left = max_chars;
        for text in self.texts_mut() {
            is_truncated |= truncate_chars(text, chars_left);
            chars_left -= text.chars().count();
        }
        if let Some(reasoning) = self.reasoning_mut() {
            is_truncated |= truncate_chars(reasoning, max_chars);
        }
        for call in &mut self.tool_calls {
            if truncate_chars(&mut call.arguments, max_chars) {
                is_truncated = true;
                // Clients parse the arguments, so they must stay JSON.
                call.arguments = json!({ "truncated": call.arguments }).to_string();
            }
        }
        if is_truncated {
            self.set_meta("truncated", "true");
        }
    }

    /// Replaces inline media of more than `max_bytes` by its description. With 0, all is replaced.
    pub(crate) fn omit_media(&mut self, max_bytes: usize) {
        let Some(Content::Parts(parts)) = &mut self.content else { return };
        for part in parts {
            let Part::ImageUrl { image_url } = part else { continue };
            let inline = image_url.strip_prefix("data:").and_then(|url| url.split_once(";base64,"));
            let Some((media_type, data)) = inline else { continue };
            let decoded_bytes = data.trim_end_matches('=').len() * 3 / 4;
            if decoded_bytes > max_bytes || max_bytes == 0 {
                *part = Part::MediaReference {
                    media_type: media_type.into(),
                    encoding: "base64",
                    encoded_bytes: data.len(),
                    decoded_bytes,
                    omitted: true,
                };
            }
        }
    }
}

/// Cuts a text to `max_chars` characters, and returns whether it was longer.
fn truncate_chars(text: &mut String, max_chars: usize) -> bool {
    let Some((end, _)) = text.char_indices().nth(max_chars) else { return false };
    // A copy frees the memory of the long text, which `String::truncate` would keep.
    *text = text[..end].into();
    true
}
