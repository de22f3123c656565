//! What two ends compare to know that they mean the same type.

/// The structure of a type's encoding: a hash of it, and a bound on its size.
///
/// The hash covers widths, capacities, and the names and order of fields and variants. It leaves
/// out the type's own name and module, so either can change.
///
/// ```
/// use uicom::{Message, message::Shape};
///
/// const CELSIUS: Shape = Shape::named("celsius").then(<i16 as Message>::SHAPE);
/// assert_eq!(CELSIUS.max_size(), Some(2));
/// assert_ne!(CELSIUS, <i16 as Message>::SHAPE);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Shape {
    hash: u64,
    /// Saturates, and the largest value stands for no bound.
    max_size: usize,
    /// Whether a value can hold a pool's buffer.
    has_buffers: bool,
    /// Whether a value must have a slot to itself.
    needs_slot: bool,
    outline: Outline,
}

/// What the tool needs in order to say where two shapes differ. It is no part of the hash.
#[derive(Clone, Copy, Debug)]
struct Outline {
    form: Form,
    name: &'static str,
    count: Option<usize>,
    is_extensible: bool,
    parts: &'static [Part],
}

impl Outline {
    const NONE: Self = Self {
        form: Form::Opaque,
        name: "",
        count: None,
        is_extensible: false,
        parts: &[],
    };
}

/// What the parts of a [`Shape`] are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// It has none: a number, a string, or a type that is written by hand.
    Opaque,
    /// Fields, of a struct or of a variant.
    Struct,
    /// Variants.
    Enum,
    /// The types that an `Option`, a tuple, an array or a collection holds.
    Generic,
}

/// A field, a variant, or a generic type's argument.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    /// Its name on the wire; empty if it has only a position.
    pub name: &'static str,
    /// Its type. A variant is a struct of its fields.
    pub shape: Shape,
    /// Whether a peer may lack it. It is then no part of the hash, and carries a key of its own.
    pub is_added: bool,
}

impl Part {
    /// The bytes before an added part's value: its key and its length.
    pub(super) const HEADER: usize = 12;

    /// One that both ends must have.
    pub const fn new(name: &'static str, shape: Shape) -> Self {
        Self {
            name,
            shape,
            is_added: false,
        }
    }

    /// One that a peer may lack.
    pub const fn added(name: &'static str, shape: Shape) -> Self {
        Self {
            name,
            shape: shape.skippable(),
            is_added: true,
        }
    }

    /// A hash of its name in the upper half, and one of its name and type in the lower. So a peer
    /// tells a part that has changed from one that it lacks.
    pub const fn key(self) -> u64 {
        let name = Shape::named(self.name);
        name.hash << 32 | name.then(self.shape).hash >> 32
    }

    const fn framed_size(self) -> usize {
        self.shape.max_size.saturating_add(Self::HEADER)
    }
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl Eq for Shape {}

impl Shape {
    /// A shape of no bytes, which differs from those of other names.
    pub const fn named(name: &str) -> Self {
        Self::raw(0, 0).label(name)
    }

    /// The same encoding with a name attached, such as that of the next field.
    pub const fn label(mut self, name: &str) -> Self {
        let mut index = 0;
        while index < name.len() {
            self = self.mix(name.as_bytes()[index] as u64);
            index += 1;
        }
        // No byte has this value, so "a" and "bc" differ from "ab" and "c".
        self.mix(0x100)
    }

    /// This, followed by `next`.
    pub const fn then(self, next: Self) -> Self {
        let max_size = self.max_size.saturating_add(next.max_size);
        Self { max_size, ..self }.mix(0x101).include(next)
    }

    /// Either this or `other`. Whatever says which is a shape of its own.
    pub const fn or(self, other: Self) -> Self {
        let max_size = max(self.max_size, other.max_size);
        Self { max_size, ..self }.mix(0x102).include(other)
    }

    /// This, up to `count` times.
    pub const fn repeated(self, count: usize) -> Self {
        let max_size = self.max_size.saturating_mul(count);
        Self { max_size, ..self }.mix(0x103).mix(count as u64)
    }

    /// This, followed by up to `count` bytes that the type writes itself.
    pub const fn bytes(self, count: usize) -> Self {
        self.then(Self::raw(count as u64, count))
    }

    /// This, followed by any number of bytes.
    pub const fn unbounded(self) -> Self {
        let max_size = usize::MAX;
        Self { max_size, ..self }.mix(0x104)
    }

    /// The most bytes that a value takes, if there is a bound.
    pub const fn max_size(self) -> Option<usize> {
        match self.max_size {
            usize::MAX => None,
            size => Some(size),
        }
    }

    pub(crate) const fn of_buffer(mut self) -> Self {
        self.has_buffers = true;
        self.in_own_slot()
    }

    /// The same, for a type that is not to be packed into a batch.
    pub(super) const fn in_own_slot(mut self) -> Self {
        self.needs_slot = true;
        self
    }

    pub(crate) const fn needs_slot(self) -> bool {
        self.needs_slot
    }

    /// The same, for a type of `name` that holds values of `parts`, up to `count` times.
    pub(super) const fn generic(
        mut self,
        name: &'static str,
        parts: &'static [Part],
        count: Option<usize>,
    ) -> Self {
        self.outline = Outline {
            form: Form::Generic,
            name,
            count,
            is_extensible: false,
            parts,
        };
        self
    }

    const fn raw(hash: u64, max_size: usize) -> Self {
        Self {
            hash,
            max_size,
            has_buffers: false,
            needs_slot: false,
            outline: Outline::NONE,
        }
    }

    const fn include(mut self, part: Self) -> Self {
        self.has_buffers |= part.has_buffers;
        self.needs_slot |= part.needs_slot;
        self.mix(part.hash)
    }

    const fn made_of(mut self, form: Form, is_extensible: bool, parts: &'static [Part]) -> Self {
        assert!(
            added_names_differ(parts),
            "two added names have the same hash; give one another with #[uicom(name = \"...\")]"
        );
        if is_extensible {
            // A batch is packed by the type's largest size, on which two versions do not agree.
            self = self.label("extensible").in_own_slot();
        }
        self.outline = Outline {
            form,
            is_extensible,
            parts,
            ..Outline::NONE
        };
        self
    }

    /// One round of SplitMix64, in which every bit of the input reaches every bit of the output.
    /// It is part of the layout, and guards against accidents: a hostile peer can claim any hash.
    const fn mix(self, value: u64) -> Self {
        let mut hash = (self.hash ^ value).wrapping_add(0x9e37_79b9_7f4a_7c15);
        hash = (hash ^ hash >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        hash = (hash ^ hash >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        hash ^= hash >> 31;
        // What is built on a shape is no longer the type that its outline describes.
        let outline = Outline::NONE;
        Self {
            hash,
            outline,
            ..self
        }
    }
}

/// What the macros build with and the tool reads. It is not API.
#[doc(hidden)]
impl Shape {
    /// A struct, or with its name as `label` a variant.
    pub const fn of_fields(label: &str, is_extensible: bool, fields: &'static [Part]) -> Self {
        let (mut all, mut index) = (Self::named(label), 0);
        // The count of added fields.
        all.max_size = is_extensible as usize;
        while index < fields.len() {
            let field = fields[index];
            match field.is_added {
                true => all.max_size = all.max_size.saturating_add(field.framed_size()),
                false => all = all.label(field.name).then(field.shape),
            }
            index += 1;
        }
        all.made_of(Form::Struct, is_extensible, fields)
    }

    /// An enum, which starts with a `tag`.
    pub const fn of_variants(tag: Self, is_extensible: bool, variants: &'static [Part]) -> Self {
        let (mut any, mut index) = (Self::named("enum"), 0);
        // The unknown variant is sent as an added one with no fields.
        any.max_size = is_extensible as usize * Part::HEADER;
        while index < variants.len() {
            let variant = variants[index];
            match variant.is_added {
                true => any.max_size = max(any.max_size, variant.framed_size()),
                false => any = any.or(variant.shape),
            }
            index += 1;
        }
        tag.then(any).made_of(Form::Enum, is_extensible, variants)
    }

    /// The same, for a type whose values an older peer may pass over.
    ///
    /// ```compile_fail,E0080
    /// #[derive(uicom::Message)]
    /// #[uicom(extensible)]
    /// struct Frame(#[uicom(added)] uicom::Buffer);
    /// const _: uicom::message::Shape = <Frame as uicom::Message>::SHAPE;
    /// ```
    pub const fn skippable(self) -> Self {
        assert!(
            !self.has_buffers,
            "an added field or variant cannot hold a `Buffer`: an older peer would never free it"
        );
        self
    }

    /// The same, called `name` in error messages.
    pub const fn called(mut self, name: &'static str) -> Self {
        self.outline.name = name;
        self
    }

    /// Equal for two types that agree in all but their added parts.
    pub const fn hash(self) -> u64 {
        self.hash
    }

    /// Whether a value can hold a pool's buffer.
    pub const fn has_buffers(self) -> bool {
        self.has_buffers
    }

    pub const fn form(self) -> Form {
        self.outline.form
    }

    /// The type's own name, which two ends need not share. Empty if it is written by hand.
    pub const fn name(self) -> &'static str {
        self.outline.name
    }

    /// An array's length, or a collection's capacity.
    pub const fn count(self) -> Option<usize> {
        self.outline.count
    }

    pub const fn is_extensible(self) -> bool {
        self.outline.is_extensible
    }

    pub const fn parts(self) -> &'static [Part] {
        self.outline.parts
    }
}

const fn max(a: usize, b: usize) -> usize {
    if a > b { a } else { b }
}

const fn added_names_differ(mut parts: &[Part]) -> bool {
    while let [first, rest @ ..] = parts {
        if first.is_added {
            let (id, mut index) = (first.key() >> 32, 0);
            while index < rest.len() {
                if rest[index].is_added && rest[index].key() >> 32 == id {
                    return false;
                }
                index += 1;
            }
        }
        parts = rest;
    }
    true
}
