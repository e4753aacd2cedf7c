//! One message, whichever agent wrote it.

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
    /// The tool that gave this result, where its record says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    #[serde(serialize_with = "as_map")]
    pub(crate) metadata: Metadata,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

pub(crate) type Metadata = Vec<(&'static str, String)>;

pub(crate) fn as_map<S: Serializer>(pairs: &Metadata, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(key, value)| (key, value)))
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Content {
    Text(String),
    /// Only where there is more than text.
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
    /// JSON text.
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

    pub(crate) fn saying(role: Role, text: impl Into<String>) -> Self {
        Self { content: Some(Content::Text(text.into())), ..Self::new(role) }
    }

    pub fn meta(&self, key: &str) -> Option<&str> {
        self.metadata.iter().find(|(known, _)| *known == key).map(|(_, value)| &**value)
    }

    /// Sets a key of the metadata, unless the value is empty.
    pub(crate) fn note(&mut self, key: &'static str, value: impl Into<String>) {
        let value = value.into();
        if !value.is_empty() {
            self.metadata.retain(|(known, _)| *known != key);
            self.metadata.push((key, value));
        }
    }

    /// The pieces of its text, without media.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let (whole, parts) = match &self.content {
            Some(Content::Text(text)) => (Some(&**text), &[][..]),
            Some(Content::Parts(parts)) => (None, &**parts),
            None => (None, &[][..]),
        };
        whole.into_iter().chain(parts.iter().filter_map(|part| match part {
            Part::Text { text } => Some(&**text),
            _ => None,
        }))
    }

    pub fn text(&self) -> String {
        self.texts().collect::<Vec<_>>().join("\n")
    }

    pub(crate) fn has_text(&self) -> bool {
        self.texts().any(|text| !text.trim().is_empty())
    }

    /// Whether it is input that began or steered a turn.
    pub(crate) fn is_prompt(&self) -> bool {
        self.role == Role::User && self.meta("kind").is_none()
    }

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

    pub(crate) fn think(&mut self, thought: &str) {
        match self.metadata.iter_mut().find(|(key, _)| *key == "reasoning") {
            Some((_, all)) if !thought.is_empty() => all.extend(["\n", thought]),
            _ => self.note("reasoning", thought),
        }
    }

    /// Takes in another block of the same answer. Each repeats the usage, and the last is final.
    pub(crate) fn join(&mut self, block: Self) {
        block.content.into_iter().flat_map(Content::into_parts).for_each(|part| self.push(part));
        self.tool_calls.extend(block.tool_calls);
        self.usage = block.usage.or(self.usage);
        for (key, value) in block.metadata {
            match key {
                "reasoning" => self.think(&value),
                _ if key == "stop_reason" || self.meta(key).is_none() => self.note(key, value),
                _ => {}
            }
        }
    }

    /// Cuts its text, its reasoning and the arguments of each call to so many characters.
    pub(crate) fn cut(&mut self, most: usize) {
        let mut is_cut = false;
        let mut cut = |text: &mut String, most: usize| {
            if let Some((end, _)) = text.char_indices().nth(most) {
                (*text, is_cut) = (text[..end].into(), true);
            }
        };
        match &mut self.content {
            Some(Content::Text(text)) => cut(text, most),
            Some(Content::Parts(parts)) => {
                let mut left = most;
                for part in parts {
                    if let Part::Text { text } = part {
                        cut(text, left);
                        left -= text.chars().count();
                    }
                }
            }
            None => {}
        }
        for (_, thought) in self.metadata.iter_mut().filter(|(key, _)| *key == "reasoning") {
            cut(thought, most);
        }
        for call in &mut self.tool_calls {
            let whole = call.arguments.len();
            cut(&mut call.arguments, most);
            // Clients parse the arguments, so they must stay JSON.
            if call.arguments.len() < whole {
                call.arguments = json!({ "truncated": call.arguments }).to_string();
            }
        }
        if is_cut {
            self.note("truncated", "true");
        }
    }

    /// Replaces inline media of more than so many bytes by its description.
    pub(crate) fn omit_media(&mut self, most: usize) {
        let Some(Content::Parts(parts)) = &mut self.content else { return };
        for part in parts {
            let Part::ImageUrl { image_url } = part else { continue };
            let inline = image_url.strip_prefix("data:").and_then(|url| url.split_once(";base64,"));
            let Some((media_type, data)) = inline else { continue };
            let decoded_bytes = data.trim_end_matches('=').len() * 3 / 4;
            if decoded_bytes > most || most == 0 {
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
