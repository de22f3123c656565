//! Indented XML.

use std::fmt::Display;

use quick_xml::escape::escape;

/// An element that is yet to be written.
pub(super) struct Node {
    tag: String,
    attributes: Vec<(String, String)>,
    pub(super) children: Vec<Node>,
}

impl Node {
    pub(super) fn new(tag: &str) -> Self {
        Self {
            tag: tag.into(),
            attributes: Vec::new(),
            children: Vec::new(),
        }
    }

    pub(super) fn with(mut self, key: &str, value: impl Display) -> Self {
        self.attributes.push((key.into(), value.to_string()));
        self
    }

    pub(super) fn with_hex(self, key: &str, value: impl Into<u64>) -> Self {
        self.with(key, format_args!("{:#x}", value.into()))
    }

    pub(super) fn write(&self, depth: usize, text: &mut String) {
        let indentation = "    ".repeat(depth);
        *text += &format!("{indentation}<{}", self.tag);
        for (key, value) in &self.attributes {
            *text += &format!(" {key}=\"{}\"", escape(value));
        }
        if self.children.is_empty() {
            return text.push_str(" />\n");
        }
        text.push_str(">\n");
        for child in &self.children {
            child.write(depth + 1, text);
        }
        *text += &format!("{indentation}</{}>\n", self.tag);
    }
}
