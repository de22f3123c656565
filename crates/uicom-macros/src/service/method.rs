//! Reading one method of a service's trait.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Attribute, Error, FnArg, GenericArgument, GenericParam, Ident, ItemTrait, Lifetime, LitStr,
    Pat, PatType, PathArguments, Result, ReturnType, Signature, TraitItemFn, Type, TypeReference,
    parse_quote,
};

const NOT_GENERIC: &str = "a method cannot be generic: both ends must know its types";

pub(super) struct Method {
    pub(super) name: Ident,
    pub(super) wire_name: String,
    pub(super) docs: Vec<Attribute>,
    pub(super) cfgs: Vec<Attribute>,
    pub(super) parameters: Vec<Parameter>,
    pub(super) style: Style,
    pub(super) is_async: bool,
    pub(super) is_idempotent: bool,
    /// What comes back: the result, or each event.
    pub(super) result: Type,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Immediate,
    Deferred,
    OneWay,
    Subscription,
}

impl Style {
    /// A client cannot tell a deferred reply from an immediate one, so the two are one signature.
    pub(super) fn on_wire(self) -> &'static str {
        match self {
            Self::Immediate | Self::Deferred => "result",
            Self::OneWay => "one-way",
            Self::Subscription => "events",
        }
    }
}

pub(super) enum Parameter {
    Argument(Box<Argument>),
    /// With the type that goes by that name.
    Caller(Box<Type>),
    /// The `Reply` or the `Subscriber`.
    Continuation,
}

pub(super) struct Argument {
    pub(super) name: Ident,
    /// What `#[uicom(name = "...")]` calls it.
    renamed: Option<LitStr>,
    /// Its name in the trait; empty if it has none.
    written: String,
    /// The type that travels.
    pub(super) ty: Type,
    /// The trait takes `&T`, and `T` travels.
    pub(super) by_reference: bool,
}

impl Method {
    pub(super) fn read(function: &mut TraitItemFn) -> Result<Self> {
        let ours = take_ours(&mut function.attrs);
        let renames: Vec<_> = (function.sig.inputs.iter_mut())
            .filter_map(|input| match input {
                FnArg::Typed(parameter) => Some(take_ours(&mut parameter.attrs)),
                FnArg::Receiver(_) => None,
            })
            .collect();
        let signature = &function.sig;
        let named = |name| {
            function
                .attrs
                .iter()
                .filter(|attribute| attribute.path().is_ident(name))
                .cloned()
                .collect()
        };
        let mut method = Self {
            name: signature.ident.clone(),
            wire_name: signature.ident.unraw().to_string(),
            docs: named("doc"),
            cfgs: named("cfg"),
            parameters: vec![],
            style: Style::Immediate,
            is_async: signature.asyncness.is_some(),
            is_idempotent: false,
            result: match &signature.output {
                ReturnType::Default => parse_quote!(()),
                ReturnType::Type(_, result) => (**result).clone(),
            },
        };
        check(signature)?;
        for attribute in ours {
            method.read_attribute(&attribute)?;
        }
        let parameters = signature.inputs.iter().filter_map(|input| match input {
            FnArg::Typed(parameter) => Some(parameter),
            FnArg::Receiver(_) => None,
        });
        for (parameter, attributes) in parameters.zip(renames) {
            let mut parameter = method.read_parameter(parameter)?;
            for attribute in attributes {
                rename(&mut parameter, &attribute)?;
            }
            method.parameters.push(parameter);
        }
        method.check_renames()?;
        if method.style != Style::Immediate && !matches!(signature.output, ReturnType::Default) {
            let cause =
                "a method that is one-way, or takes a `Reply` or a `Subscriber`, returns nothing";
            return Err(Error::new_spanned(&signature.output, cause));
        }
        if method.style == Style::Subscription && method.result_borrows() {
            let cause = "an event cannot borrow; use a `heapless` collection";
            return Err(Error::new_spanned(&method.result, cause));
        }
        if method.is_idempotent && !method.has_result() {
            let cause =
                "only a call that has a result is ever repeated, so only that can be `idempotent`";
            return Err(Error::new_spanned(&signature.ident, cause));
        }
        if method.is_async {
            method.check_async(signature)?;
        }
        Ok(method)
    }

    fn check_async(&self, signature: &Signature) -> Result<()> {
        if self.style != Style::Immediate {
            let cause = "an `async` method returns its result, so it cannot be one-way, or take a \
                         `Reply` or a `Subscriber`";
            return Err(Error::new_spanned(signature.asyncness, cause));
        }
        let of_self = (signature.receiver()).and_then(|receiver| receiver.lifetime());
        let is_an_arguments = |lifetime: &Lifetime| {
            Some(lifetime) != of_self && lifetime.ident != "_" && lifetime.ident != "static"
        };
        match with_lifetime(&self.result, "'_")
            .1
            .into_iter()
            .find(is_an_arguments)
        {
            Some(lifetime) => {
                let cause = "the result of an `async` method can borrow only from `self`";
                Err(Error::new_spanned(lifetime, cause))
            }
            None => Ok(()),
        }
    }

    fn read_attribute(&mut self, attribute: &Attribute) -> Result<()> {
        attribute.parse_nested_meta(|option| {
            if option.path.is_ident("one_way") {
                self.style = Style::OneWay;
            } else if option.path.is_ident("idempotent") {
                self.is_idempotent = true;
            } else if option.path.is_ident("name") {
                self.wire_name = option.value()?.parse::<LitStr>()?.value();
            } else {
                return Err(option.error("expected `one_way`, `idempotent` or `name = \"...\"`"));
            }
            Ok(())
        })
    }

    fn read_parameter(&mut self, parameter: &PatType) -> Result<Parameter> {
        if let Some(cfg) = parameter
            .attrs
            .iter()
            .find(|one| one.path().is_ident("cfg"))
        {
            let cause =
                "an argument cannot have a `cfg`; declare the whole method under each `cfg`";
            return Err(Error::new_spanned(cfg, cause));
        }
        let ty = bare(&parameter.ty);
        for (name, style) in [
            ("Reply", Style::Deferred),
            ("Subscriber", Style::Subscription),
        ] {
            let Some(result) = type_argument(ty, name) else {
                continue;
            };
            if self.style != Style::Immediate {
                let cause = "a method can have only one of `one_way`, a `Reply` and a `Subscriber`";
                return Err(Error::new_spanned(ty, cause));
            }
            (self.style, self.result) = (style, result.clone());
            return Ok(Parameter::Continuation);
        }
        let (ty, by_reference) = match ty {
            Type::ImplTrait(_) => return Err(Error::new_spanned(ty, NOT_GENERIC)),
            Type::Reference(reference) if reference.mutability.is_some() => {
                let cause = "a server cannot change its caller's value; return the new one";
                return Err(Error::new_spanned(ty, cause));
            }
            Type::Reference(TypeReference { elem, .. }) => match bare(elem) {
                elem if is_named(elem, "Caller") => {
                    return Ok(Parameter::Caller(elem.clone().into()));
                }
                elem if is_named(elem, "str") || matches!(elem, Type::Slice(_)) => (ty, false),
                elem => (elem, true),
            },
            ty if is_named(ty, "Caller") => {
                let cause =
                    "write `&Caller` for who calls, or `self::Caller` for a type of your own";
                return Err(Error::new_spanned(ty, cause));
            }
            ty => (ty, false),
        };
        let name = match &*parameter.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => format_ident!(
                "argument{}",
                self.parameters.len(),
                span = Span::mixed_site()
            ),
        };
        let (ty, lifetimes) = with_lifetime(ty, "'_");
        if let Some(lifetime) = lifetimes.iter().find(|one| one.ident == "static") {
            let cause = "an argument is lent only for the call; to keep it, use an owned type";
            return Err(Error::new_spanned(lifetime, cause));
        }
        Ok(Parameter::Argument(Box::new(Argument {
            name,
            renamed: None,
            written: names_in(&parameter.pat),
            ty,
            by_reference,
        })))
    }

    /// What an argument is called on the wire. Leading underscores are left out, unless they are all
    /// that tells it from another.
    pub(super) fn wire_name_of(&self, argument: &Argument) -> String {
        if let Some(renamed) = &argument.renamed {
            return renamed.value().trim_start_matches('_').into();
        }
        let bare = |argument: &Argument| argument.written.trim_start_matches('_').to_string();
        let namesakes = self.arguments().filter(|one| bare(one) == bare(argument));
        match namesakes.count() {
            1 => bare(argument),
            _ => argument.written.clone(),
        }
    }

    fn check_renames(&self) -> Result<()> {
        for argument in self.arguments() {
            let name = self.wire_name_of(argument);
            let namesakes = self
                .arguments()
                .filter(|one| self.wire_name_of(one) == name);
            if let Some(renamed) = argument.renamed.as_ref().filter(|_| namesakes.count() > 1) {
                let cause = format!("another argument is already called {name:?} on the wire");
                return Err(Error::new_spanned(renamed, cause));
            }
        }
        Ok(())
    }

    pub(super) fn arguments(&self) -> impl Iterator<Item = &Argument> {
        self.parameters
            .iter()
            .filter_map(|parameter| match parameter {
                Parameter::Argument(argument) => Some(&**argument),
                _ => None,
            })
    }

    /// The names of the client's other ways to call it. Only a call with a result has the last.
    pub(super) fn variants(&self) -> [Ident; 3] {
        let name = self.name.unraw();
        let names = [
            format!("{name}_until"),
            format!("{name}_async"),
            format!("start_{name}"),
        ];
        names.map(|variant| Ident::new(&variant, self.name.span()))
    }

    fn client_names(&self) -> impl Iterator<Item = Ident> {
        let variants = self
            .variants()
            .into_iter()
            .take(2 + usize::from(self.has_result()));
        variants.chain([self.name.unraw()])
    }

    /// Why it cannot be in one service with `other`, if it cannot.
    pub(super) fn clash(&self, other: &Self) -> Option<String> {
        // Methods under `cfg` may never exist together; the compiler catches those that do.
        if !self.cfgs.is_empty() || !other.cfgs.is_empty() {
            return None;
        }
        if self.wire_name == other.wire_name {
            let name = &self.wire_name;
            return Some(format!(
                "another method is already called {name:?} on the wire"
            ));
        }
        let is_taken = |name: &Ident| other.client_names().any(|taken| taken == *name);
        let (name, other) = (self.client_names().find(is_taken)?, &other.name);
        Some(format!(
            "the client needs the name `{name}` for both this and `{other}`; rename one"
        ))
    }

    /// The name of the client's constant that describes it.
    pub(super) fn constant(&self) -> Ident {
        format_ident!("__{}", self.name.unraw())
    }

    pub(super) fn result_with(&self, lifetime: &str) -> Type {
        with_lifetime(&self.result, lifetime).0
    }

    pub(super) fn has_result(&self) -> bool {
        matches!(self.style, Style::Immediate | Style::Deferred)
    }

    pub(super) fn takes_caller(&self) -> bool {
        (self.parameters.iter()).any(|parameter| matches!(parameter, Parameter::Caller(_)))
    }

    pub(super) fn arguments_borrow(&self) -> bool {
        (self.arguments()).any(|argument| !with_lifetime(&argument.ty, "'_").1.is_empty())
    }

    pub(super) fn result_borrows(&self) -> bool {
        !with_lifetime(&self.result, "'_").1.is_empty()
    }
}

pub(super) fn client_name(service: &ItemTrait) -> Ident {
    format_ident!("{}Client", service.ident)
}

pub(super) fn as_message(ty: &Type) -> TokenStream {
    quote_spanned!(ty.span()=> <#ty as ::uicom::Message<'_>>)
}

fn take_ours(attributes: &mut Vec<Attribute>) -> Vec<Attribute> {
    let is_ours = |attribute: &mut Attribute| attribute.path().is_ident("uicom");
    attributes.extract_if(.., is_ours).collect()
}

fn rename(parameter: &mut Parameter, attribute: &Attribute) -> Result<()> {
    let Parameter::Argument(argument) = parameter else {
        let cause = "this parameter is not sent, so it has no name on the wire";
        return Err(Error::new_spanned(attribute, cause));
    };
    attribute.parse_nested_meta(|option| {
        if !option.path.is_ident("name") {
            return Err(option.error("expected `name = \"...\"`"));
        }
        argument.renamed = Some(option.value()?.parse()?);
        Ok(())
    })
}

/// The names that a pattern binds, in order.
fn names_in(pattern: &Pat) -> String {
    struct Collect(Vec<String>);

    impl VisitMut for Collect {
        fn visit_pat_ident_mut(&mut self, pattern: &mut syn::PatIdent) {
            self.0.push(pattern.ident.unraw().to_string());
        }
    }

    let mut names = Collect(vec![]);
    names.visit_pat_mut(&mut pattern.clone());
    names.0.join(",")
}

fn check(signature: &Signature) -> Result<()> {
    let refuse = |place: &dyn quote::ToTokens, cause| Err(Error::new_spanned(place, cause));
    if let Some(token) = &signature.unsafety {
        return refuse(
            token,
            "a method cannot be `unsafe`: any client can call it with any values",
        );
    }
    let mut generics = signature.generics.params.iter();
    if let Some(parameter) =
        generics.find(|parameter| !matches!(parameter, GenericParam::Lifetime(_)))
    {
        return refuse(parameter, NOT_GENERIC);
    }
    if signature
        .receiver()
        .is_none_or(|receiver| receiver.reference.is_none())
    {
        return refuse(
            &signature.ident,
            "a method must take `&mut self` or `&self`",
        );
    }
    if signature.ident == "new" || signature.ident == "try_new" {
        return refuse(
            &signature.ident,
            "the client has a constructor of this name; choose another",
        );
    }
    Ok(())
}

fn is_named(ty: &Type, name: &str) -> bool {
    last_segment(ty).is_some_and(|segment| segment.ident == name && segment.arguments.is_none())
}

/// The `T` of `name<T>`.
fn type_argument<'a>(ty: &'a Type, name: &str) -> Option<&'a Type> {
    let segment = last_segment(ty).filter(|segment| segment.ident == name)?;
    match &segment.arguments {
        PathArguments::AngleBracketed(list) => match list.args.first()? {
            GenericArgument::Type(argument) => Some(argument),
            _ => None,
        },
        _ => None,
    }
}

/// The name by which a type may be one of ours. A path that starts with `self` is the user's own.
fn last_segment(ty: &Type) -> Option<&syn::PathSegment> {
    match bare(ty) {
        Type::Path(path) if path.path.segments.first()?.ident == "self" => None,
        Type::Path(path) => path.path.segments.last(),
        _ => None,
    }
}

/// The type without parentheses, such as the invisible ones that `macro_rules!` adds.
fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        _ => ty,
    }
}

/// The type with `lifetime` in place of each of its own, and those that it had.
fn with_lifetime(ty: &Type, lifetime: &str) -> (Type, Vec<Lifetime>) {
    struct Replace<'a>(&'a str, Vec<Lifetime>);

    impl VisitMut for Replace<'_> {
        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            let new = Lifetime::new(self.0, Span::call_site());
            self.1.push(std::mem::replace(lifetime, new));
        }

        fn visit_type_reference_mut(&mut self, reference: &mut TypeReference) {
            reference.lifetime.get_or_insert_with(|| parse_quote!('_));
            visit_mut::visit_type_reference_mut(self, reference);
        }
    }

    let (mut ty, mut replace) = (ty.clone(), Replace(lifetime, vec![]));
    replace.visit_type_mut(&mut ty);
    (ty, replace.1)
}
