//! Reading the `#[uicom(...)]` attributes of a message type, its variants and its fields.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{Attribute, Expr, LitStr, Result};

/// What an attribute stands on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Site {
    Type,
    Variant,
    Field,
}

/// Each flag is the place where it was written.
#[derive(Default)]
pub(super) struct Options {
    pub(super) extensible: Option<Span>,
    pub(super) added: Option<Span>,
    pub(super) unknown: Option<Span>,
    pub(super) default: Option<Expr>,
    pub(super) name: Option<LitStr>,
}

impl Options {
    pub(super) fn read(attributes: &[Attribute], site: Site) -> Result<Self> {
        let mut options = Self::default();
        for attribute in attributes.iter().filter(|one| one.path().is_ident("uicom")) {
            attribute.parse_nested_meta(|option| {
                let (is, here) = (|name| option.path.is_ident(name), Some(option.path.span()));
                match site {
                    Site::Type | Site::Variant if is("extensible") => options.extensible = here,
                    Site::Variant | Site::Field if is("added") => options.added = here,
                    Site::Variant if is("unknown") => options.unknown = here,
                    Site::Field if is("default") && option.input.peek(syn::Token![=]) => {
                        options.default = Some(option.value()?.parse()?);
                    }
                    Site::Variant | Site::Field if is("name") => {
                        options.name = Some(option.value()?.parse()?);
                    }
                    Site::Type => return Err(option.error("expected `extensible`")),
                    Site::Variant => {
                        let cause = "expected `added`, `unknown`, `extensible` or `name = \"...\"`";
                        return Err(option.error(cause));
                    }
                    Site::Field => {
                        let cause = "expected `added`, `default = ...` or `name = \"...\"`";
                        return Err(option.error(cause));
                    }
                }
                Ok(())
            })?;
        }
        options.check()?;
        Ok(options)
    }

    fn check(&self) -> Result<()> {
        let refuse = |span, cause| Err(syn::Error::new(span, cause));
        if let Some(default) = self.default.as_ref().filter(|_| self.added.is_none()) {
            let cause = "only an added field has a default; write `#[uicom(added, default = ...)]`";
            return refuse(default.span(), cause);
        }
        if let Some(name) = self.name.as_ref().filter(|name| name.value().is_empty()) {
            return refuse(name.span(), "a name cannot be empty");
        }
        let has_more = self.added.or(self.extensible).is_some() || self.name.is_some();
        match self.unknown.filter(|_| has_more) {
            Some(span) => refuse(span, "the `unknown` variant takes no other option"),
            None => Ok(()),
        }
    }

    /// Its name on the wire, if it is `written` so in the source.
    pub(super) fn wire_name(&self, written: String) -> String {
        self.name.as_ref().map_or(written, LitStr::value)
    }
}

/// Fails if one of `names` stands twice, at the second. Positions have no name.
pub(super) fn check_distinct<'a>(names: impl Iterator<Item = (&'a str, Span)>) -> Result<()> {
    let mut seen = std::collections::BTreeSet::new();
    for (name, span) in names {
        if !name.is_empty() && !seen.insert(name) {
            let cause = format!("another is already called {name:?} on the wire");
            return Err(syn::Error::new(span, cause));
        }
    }
    Ok(())
}
