//! Strings and content blocks, which the three formats spell almost alike.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use serde::de::value::MapAccessDeserializer;
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::{Message, Part, Role, ToolCall};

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

/// Tells a field that is null from one that is absent.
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

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Block<'a> {
    r#type: Str<'a>,
    #[serde(alias = "thinking")]
    text: Str<'a>,
    id: Str<'a>,
    tool_use_id: Str<'a>,
    name: Str<'a>,
    #[serde(alias = "arguments")]
    input: Option<&'a RawValue>,
    content: Blocks<'a>,
    is_error: Option<bool>,
    source: Option<Box<Block<'a>>>,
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

    fn media(self) -> Option<Part> {
        let Self { r#type, media_type, data, url, .. } =
            if let Some(source) = self.source { *source } else { self };
        if &*r#type == "text" {
            return Some(Part::Text { text: data.into() });
        }
        let inline = || format!("data:{};base64,{}", &*media_type, &*data);
        let image_url = if data.is_empty() { url.into() } else { inline() };
        (!image_url.is_empty()).then_some(Part::ImageUrl { image_url })
    }
}

/// A message's content: a string, one block or a list of them.
#[derive(Default)]
pub(super) struct Blocks<'a>(Vec<Block<'a>>);

impl Blocks<'_> {
    /// The message that they make. Each result of a tool among them is a message of its own.
    pub(super) fn message(self, role: Role, results: &mut Vec<Message>) -> Message {
        let mut message = Message::new(role);
        self.pour(&mut message, results);
        message
    }

    fn pour(self, message: &mut Message, results: &mut Vec<Message>) {
        for block in self.0 {
            match &*block.r#type {
                "text" | "input_text" | "output_text" if !block.text.is_empty() => {
                    message.push(Part::Text { text: block.text.into() })
                }
                "thinking" | "summary_text" | "reasoning_text" => message.think(&block.text),
                "image" | "input_image" | "document" => {
                    block.media().into_iter().for_each(|part| message.push(part))
                }
                "tool_use" | "toolCall" => message.tool_calls.push(ToolCall {
                    id: block.id.into(),
                    name: block.name.into(),
                    arguments: block.input.map_or("{}", RawValue::get).into(),
                }),
                "tool_result" => {
                    results.push(block.content.result(block.tool_use_id, block.is_error))
                }
                "" => block.content.pour(message, results),
                _ => {}
            }
        }
    }

    pub(super) fn result(self, call: Str, is_error: Option<bool>) -> Message {
        let mut result = self.message(Role::Tool, &mut Vec::new());
        result.content.get_or_insert(crate::Content::Text(String::new()));
        result.tool_call_id = Some(call.into());
        result.note("is_error", if is_error == Some(true) { "true" } else { "" });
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
