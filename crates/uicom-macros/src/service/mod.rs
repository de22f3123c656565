//! `#[service]`. All that it writes is calls of `uicom::internal`.

mod client;
mod method;
mod record;
mod server;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Error, Ident, ItemTrait, Result, TraitItem, TraitItemFn, parse_quote};

use method::Method;

pub(crate) fn expand(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(mut service) = syn::parse2::<ItemTrait>(item.clone()) else {
        let error = Error::new_spanned(&item, "#[service] goes on a trait").into_compile_error();
        return quote!(#error #item);
    };
    let methods = read(arguments, &mut service);
    add_hooks(&mut service);
    let generated = match methods {
        Ok(methods) => {
            let client = client::write(&service, &methods);
            let server = server::write(&service, &methods);
            let interface = record::interface(&service, &methods);
            quote!(#client #server #interface)
        }
        Err(error) => error.into_compile_error(),
    };
    // The trait stays even after an error, so that its implementations bring no more of them.
    quote!(#service #generated)
}

/// Reads the methods, and takes our attributes off them.
fn read(arguments: TokenStream, service: &mut ItemTrait) -> Result<Vec<Method>> {
    let (mut methods, mut errors) = (Vec::<Method>::new(), vec![]);
    let mut refuse =
        |place: &dyn ToTokens, cause: &str| errors.push(Error::new_spanned(place, cause));
    if !arguments.is_empty() {
        refuse(&arguments, "#[service] takes no arguments");
    }
    if !service.generics.params.is_empty() {
        refuse(
            &service.generics,
            "a service cannot be generic: both ends must know its types",
        );
    }
    for item in &mut service.items {
        let read = match item {
            TraitItem::Fn(function) => match hook_named(&function.sig.ident) {
                Some(hook) => check_hook(function, &hook),
                None => Method::read(function).and_then(|method| add(&mut methods, method)),
            },
            other => Err(Error::new_spanned(other, "a service can hold only methods")),
        };
        errors.extend(read.err());
    }
    let all = errors.into_iter().reduce(|mut all, error| {
        all.combine(error);
        all
    });
    all.map_or(Ok(methods), Err)
}

fn add(methods: &mut Vec<Method>, method: Method) -> Result<()> {
    if let Some(cause) = methods.iter().find_map(|other| method.clash(other)) {
        return Err(Error::new(method.name.span(), cause));
    }
    methods.push(method);
    Ok(())
}

fn hook_named(name: &Ident) -> Option<TraitItemFn> {
    hooks().into_iter().find(|hook| hook.sig.ident == *name)
}

fn check_hook(declared: &TraitItemFn, hook: &TraitItemFn) -> Result<()> {
    if declared.sig.inputs.len() == hook.sig.inputs.len() {
        return Ok(());
    }
    let cause = "this name is a hook's: write `client_joined(&mut self, caller: &Caller)` or \
                 `client_left(&mut self, caller: &Caller, reason: Error)`";
    Err(Error::new_spanned(&declared.sig, cause))
}

fn hooks() -> [TraitItemFn; 2] {
    [
        parse_quote! {
            /// Runs on the server when a client has connected.
            fn client_joined(&mut self, caller: &::uicom::Caller) {
                let _ = caller;
            }
        },
        parse_quote! {
            /// Runs on the server when a client has closed its connection, died or misbehaved.
            fn client_left(&mut self, caller: &::uicom::Caller, reason: ::uicom::Error) {
                let _ = (caller, reason);
            }
        },
    ]
}

fn add_hooks(service: &mut ItemTrait) {
    for hook in hooks() {
        let declared = |item: &TraitItem| matches!(item, TraitItem::Fn(own) if own.sig.ident == hook.sig.ident);
        if !service.items.iter().any(declared) {
            service.items.push(hook.into());
        }
    }
}
