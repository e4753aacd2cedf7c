//! Strings and content blocks, which are almost the same in the three formats.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use serde::de::value::MapAccessDeserializer;
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::row::UNKNOWN_BLOCK;
use crate::message::{Content, Message, Part, Role, ToolCall};

/// A string, borrowed from the line where it can be. Any other value reads as empty.
#[derive(Default)]
pub(super) struct Str<'a>(pub(super) Cow<'a, str>);

impl Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<Str<'_>> for String {
    fn from(text: Str) -> Self {
        text.0.into_owned()
    }
}

/// Deserializes a field so that null is `Some` and empty, while an absent field stays `None`.
pub(super) fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Str<'de>>, D::Error> {
    Str::deserialize(from).map(Some)
}

struct StrVisitor;

impl<'de> Visitor<'de> for StrVisitor {
    type Value = Cow<'de, str>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(text.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(text.to_owned().into())
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok("".into())
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self::Value, E> {
        Ok("".into())
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self::Value, E> {
        Ok("".into())
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self::Value, E> {
        Ok("".into())
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self::Value, E> {
        Ok("".into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| "".into())
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_map(fields).map(|_| "".into())
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Str<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(StrVisitor).map(Str)
    }
}

/// A block of any type and any agent, with the fields of all of them.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Block<'a> {
    r#type: Str<'a>,
    #[serde(alias = "thinking")]
    text: Str<'a>,
    id: Str<'a>,
    tool_use_id: Str<'a>,
    #[serde(alias = "tool_name")]
    name: Str<'a>,
    #[serde(alias = "arguments")]
    input: Option<&'a RawValue>,
    content: Blocks<'a>,
    is_error: Option<bool>,
    source: Blocks<'a>,
    #[serde(alias = "mimeType")]
    media_type: Str<'a>,
    data: Str<'a>,
    #[serde(alias = "image_url")]
    url: Str<'a>,
}

impl<'a> Block<'a> {
    fn text(text: Cow<'a, str>) -> Self {
        Self { r#type: Str("text".into()), text: Str(text), ..Self::default() }
    }

    /// Converts an image or a document. Claude Code nests its data under `source`.
    fn into_media(mut self) -> Option<Part> {
        if let Some(source) = self.source.0.pop() {
            self = source;
        }
        if &*self.r#type == "text" && !self.data.is_empty() {
            Some(Part::Text { text: self.data.into() })
        } else if !self.data.is_empty() {
            let image_url = format!("data:{};base64,{}", &*self.media_type, &*self.data);
            Some(Part::ImageUrl { image_url })
        } else if !self.url.is_empty() {
            Some(Part::ImageUrl { image_url: self.url.into() })
        } else {
            None
        }
    }
}

/// A message's content: a string, one block or a list of them.
#[derive(Default)]
pub(super) struct Blocks<'a>(Vec<Block<'a>>);

impl Blocks<'_> {
    /// What stands between these tags in a first block of `<environment_context>`.
    pub(super) fn text_between(&self, start: &str, end: &str) -> Option<&str> {
        let context = self.0.first()?.text.strip_prefix("<environment_context>")?;
        Some(context.split_once(start)?.1.split_once(end)?.0)
    }

    /// Makes one message of the blocks, and ignores any results of tools among them.
    pub(super) fn into_message(self, role: Role) -> Message {
        let mut message = Message::new(role);
        self.add_to(&mut message, &mut Vec::new());
        message
    }

    /// Adds the blocks to `message`. Each result of a tool becomes a message of its own in `results`.
    pub(super) fn add_to(self, message: &mut Message, results: &mut Vec<Message>) {
        for block in self.0 {
            match &*block.r#type {
                "text" | "input_text" | "output_text" => {
                    if !block.text.is_empty() {
                        message.push(Part::Text { text: block.text.into() });
                    }
                }
                "thinking" | "summary_text" | "reasoning_text" => {
                    message.add_reasoning(&block.text);
                }
                "image" | "input_image" | "document" => {
                    if let Some(part) = block.into_media() {
                        message.push(part);
                    }
                }
                "tool_use" | "toolCall" | "server_tool_use" | "mcp_tool_use" => {
                    message.tool_calls.push(ToolCall {
                        id: block.id.into(),
                        name: block.name.into(),
                        arguments: block.input.map_or("{}", RawValue::get).into(),
                    });
                }
                "tool_result" => {
                    results.push(block.content.into_tool_result(block.tool_use_id, block.is_error));
                }
                // A block without a type is only a wrapper around more content.
                "" | "search_result" => block.content.add_to(message, results),
                "tool_reference" => message.push(Part::Text { text: block.name.into() }),
                "redacted_thinking" | "encrypted_content" => {}
                other => message.set_meta(UNKNOWN_BLOCK, other),
            }
        }
    }

    /// Makes the message that holds the result of a call.
    pub(super) fn into_tool_result(self, call_id: Str, is_error: Option<bool>) -> Message {
        let mut result = self.into_message(Role::Tool);
        result.content.get_or_insert(Content::Text(String::new()));
        result.tool_call_id = Some(call_id.into());
        if is_error == Some(true) {
            result.set_meta("is_error", "true");
        }
        result
    }
}

struct BlocksVisitor;

impl<'de> Visitor<'de> for BlocksVisitor {
    type Value = Vec<Block<'de>>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text or blocks")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(vec![Block::text(text.into())])
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(vec![Block::text(text.to_owned().into())])
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Vec::new())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut blocks = Vec::with_capacity(1);
        while let Some(block) = items.next_element()? {
            blocks.push(block);
        }
        Ok(blocks)
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Self::Value, A::Error> {
        Ok(vec![Block::deserialize(MapAccessDeserializer::new(fields))?])
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Blocks<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(BlocksVisitor).map(Blocks)
    }
}
