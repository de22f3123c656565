//! Writing a service's server.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Ident, ItemTrait};

use super::client::as_message;
use super::method::{Method, Parameter, Style};
use crate::message::local;

pub(super) fn write(service: &ItemTrait, methods: &[Method]) -> TokenStream {
    let (visibility, name) = (&service.vis, &service.ident);
    let (server, client) = (format_ident!("{name}Server"), super::client::name(service));
    let doc = format!(
        "An implementation of [`{}`], ready to be served.",
        name.unraw()
    );
    let (request, key, caller, inner) = (
        local("request"),
        local("key"),
        local("caller"),
        local("inner"),
    );
    let arms = methods.iter().map(|method| {
        let (cfgs, constant, body) = (&method.cfgs, method.constant(), dispatch(name, method));
        quote!(#(#cfgs)* #key if #key == const { #client::#constant.key() } => #body,)
    });
    let record = super::record::serves(service, methods);
    quote! {
        #[doc = #doc]
        #[derive(Clone, Copy, Debug, Default)]
        #visibility struct #server<Implementation>(Implementation);

        #[allow(dead_code)]
        impl<Implementation: #name> #server<Implementation> {
            /// Wraps an implementation.
            pub const fn new(implementation: Implementation) -> Self {
                Self(implementation)
            }

            /// Gives the implementation back.
            pub fn into_inner(self) -> Implementation {
                self.0
            }
        }

        impl<Implementation> ::core::ops::Deref for #server<Implementation> {
            type Target = Implementation;

            fn deref(&self) -> &Implementation {
                &self.0
            }
        }

        impl<Implementation> ::core::ops::DerefMut for #server<Implementation> {
            fn deref_mut(&mut self) -> &mut Implementation {
                &mut self.0
            }
        }

        impl<Implementation: #name> ::uicom::Service for #server<Implementation> {
            const METHODS: &'static [::uicom::internal::Method] = #client::METHODS;

            #[inline(always)]
            #[allow(unused_variables)]
            fn dispatch<'__call>(&mut self, #request: impl ::uicom::internal::Incoming<'__call>) {
                let (#inner, #caller) = (&mut self.0, #request.caller());
                match #request.key() {
                    #(#arms)*
                    _ => #request.refuse_unknown(#client::METHODS),
                }
            }

            fn on_joined(&mut self, caller: &::uicom::Caller) {
                #record
                #name::client_joined(&mut self.0, caller);
            }

            fn on_left(&mut self, caller: &::uicom::Caller, reason: ::uicom::Error) {
                #name::client_left(&mut self.0, caller, reason);
            }
        }
    }
}

fn dispatch(service: &Ident, method: &Method) -> TokenStream {
    let (request, inner, later) = (local("request"), local("inner"), local("later"));
    let names: Vec<_> = method.arguments().map(|argument| &argument.name).collect();
    let types = method.arguments().map(|argument| as_message(&argument.ty));
    let input = local("input");
    let passed = method.parameters.iter().map(|parameter| match parameter {
        Parameter::Argument(argument) => match (&argument.name, argument.by_reference) {
            (name, true) => quote!(&*#name),
            (name, false) => quote!(#name.take()),
        },
        Parameter::Caller => local("caller").into_token_stream(),
        Parameter::Continuation => later.to_token_stream(),
    });
    let (how, later) = match method.style {
        Style::Immediate => ("answer", None),
        Style::OneWay => ("accept", None),
        Style::Deferred => ("defer", Some(&later)),
        Style::Subscription => ("subscribe", Some(&later)),
    };
    let name = &method.name;
    let how = Ident::new(how, name.span());
    let write = (method.style == Style::Immediate).then(|| {
        let result = as_message(&method.result_with("'_"));
        let (value, output) = (local("value"), local("output"));
        quote!(|#value, #output| #result::encode(#value, #output))
    });
    let read = quote! {
        #[inline(always)]
        move |#input: &mut ::uicom::message::Decoder<'__call>| {
            ::core::result::Result::Ok((#(#types::decode_to(#input, #names)?,)*))
        }
    };
    let call = quote_spanned!(name.span()=> #service::#name(#inner, #(#passed),*));
    // A method gets a copy of what it takes by value, and that must not be there during decoding.
    let by_value = method.arguments().filter(|argument| !argument.by_reference);
    let copied = by_value.map(|argument| &argument.ty);
    let call = quote! {
        ::uicom::internal::in_frame_for::<(#(#copied,)*), _>(#[inline(always)] move || #call)
    };
    let result = (method.style == Style::Immediate).then(|| method.result_with("'_"));
    let on_stack = method
        .arguments()
        .map(|argument| &argument.ty)
        .chain(&result);
    quote! {
        ::uicom::internal::in_frame_for::<(#(#on_stack,)*), _>(#[inline(always)] move || {
            #(let #names = &mut ::core::mem::MaybeUninit::uninit();)*
            #request.#how(#read, move |(#(#names,)*), #later| #call, #write)
        })
    }
}
