//! Writing a service's client.

use std::ops::RangeFrom;

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Ident, ItemTrait, Type};

use super::method::{Argument, Method, Style};
use crate::message::local;

pub(super) fn name(service: &ItemTrait) -> Ident {
    format_ident!("{}Client", service.ident)
}

pub(super) fn write(service: &ItemTrait, methods: &[Method]) -> TokenStream {
    let (visibility, client) = (&service.vis, name(service));
    let doc = format!(
        "Calls the methods of [`{}`] over a connection.",
        service.ident.unraw()
    );
    let mut one_ways = 0..;
    let descriptions = (methods.iter()).map(|method| description(service, method, &mut one_ways));
    let listed = methods.iter().map(|method| {
        let (cfgs, constant) = (&method.cfgs, method.constant());
        quote!(#(#cfgs)* *Self::#constant)
    });
    let functions = methods.iter().map(|method| functions(service, method));
    let distinct = quote_spanned! {service.ident.span()=>
        const _: () = ::core::assert!(
            ::uicom::internal::Method::are_distinct(#client::METHODS),
            "two methods have the same id; give one another with #[uicom(name = \"...\")]",
        );
    };
    quote! {
        #[doc = #doc]
        #[derive(Debug)]
        #visibility struct #client(::uicom::Client);

        #[allow(dead_code, non_upper_case_globals, clippy::too_many_arguments)]
        impl #client {
            #[doc(hidden)]
            pub const METHODS: &'static [::uicom::internal::Method] = &[#(#listed),*];
            #(#descriptions)*

            /// Calls over `connection`. A method that may not fit its messages fails when called.
            pub fn new(connection: ::uicom::Connection) -> Self {
                Self(::uicom::Client::new(connection))
            }

            /// Like [`Self::new`], but fails at once if any method may not fit.
            pub fn try_new(
                connection: ::uicom::Connection,
            ) -> ::core::result::Result<Self, ::uicom::CallError> {
                ::uicom::internal::Method::check_all(Self::METHODS, connection.geometry())?;
                ::core::result::Result::Ok(Self::new(connection))
            }

            #(#functions)*
        }

        impl ::core::ops::Deref for #client {
            type Target = ::uicom::Client;

            fn deref(&self) -> &::uicom::Client {
                &self.0
            }
        }

        impl ::core::ops::DerefMut for #client {
            fn deref_mut(&mut self) -> &mut ::uicom::Client {
                &mut self.0
            }
        }

        #distinct
    }
}

pub(super) fn as_message(ty: &Type) -> TokenStream {
    quote_spanned!(ty.span()=> <#ty as ::uicom::Message<'_>>)
}

fn description(service: &ItemTrait, method: &Method, one_ways: &mut RangeFrom<u32>) -> TokenStream {
    let path = format!("{}::{}", service.ident.unraw(), method.name.unraw());
    let (cfgs, constant, wire_name) = (&method.cfgs, method.constant(), &method.wire_name);
    let arguments = method.arguments().map(|argument| as_message(&argument.ty));
    let names = method
        .arguments()
        .map(|argument| method.wire_name_of(argument));
    let one_way = (method.style == Style::OneWay).then(|| {
        let number = one_ways.next();
        quote!(.one_way(#number))
    });
    let idempotent = method
        .is_idempotent
        .then(|| quote_spanned!(method.name.span()=> .idempotent()));
    let result = as_message(&method.result_with("'_"));
    let style = method.style.on_wire();
    quote! {
        #(#cfgs)*
        const #constant: &'static ::uicom::internal::Method = &::uicom::internal::Method::new(
            #path,
            #wire_name,
            ::uicom::internal::Method::arguments(&[#((#names, #arguments::SHAPE)),*]),
            ::uicom::message::Shape::named(#style).then(#result::SHAPE),
        ) #one_way #idempotent;
    }
}

/// What a method's functions are made of, in either client.
pub(super) struct Pieces {
    /// An expression for its description.
    pub(super) constant: TokenStream,
    /// The arguments, each followed by a comma.
    pub(super) parameters: TokenStream,
    pub(super) deadline: Ident,
    pub(super) deadline_parameter: TokenStream,
    /// A closure that writes the arguments, and one that reads the result.
    pub(super) encode: TokenStream,
    pub(super) read: TokenStream,
    /// What a call returns.
    pub(super) outcome: TokenStream,
    /// The attributes of the plain function, of the one with a deadline, and of the future.
    pub(super) documented: TokenStream,
    pub(super) timed: TokenStream,
    pub(super) future: TokenStream,
}

impl Pieces {
    pub(super) fn of(service: &ItemTrait, method: &Method) -> Self {
        let Method { docs, cfgs, .. } = method;
        let (output, input, room) = (local("output"), local("input"), local("room"));
        let (mut parameters, mut encode) = (quote!(), quote!());
        for Argument {
            name,
            ty,
            by_reference,
            ..
        } in method.arguments()
        {
            let (take, lend) = match by_reference {
                true => (quote!(&), quote!()),
                false => (quote!(), quote!(&)),
            };
            let message = as_message(ty);
            parameters.extend(quote!(#name: #take #ty,));
            encode.extend(quote!(#message::encode(#lend #name, #output)?;));
        }
        let encode = quote!(|#output: &mut ::uicom::message::Encoder<'_>| {
            #encode
            ::core::result::Result::Ok(())
        });
        let (deadline, result) = (local("deadline"), method.result_with("'_"));
        let message = as_message(&result);
        let (client, constant) = (name(service), method.constant());
        let record = super::record::calls(service, method);
        Self {
            constant: quote!({ #record #client::#constant }),
            parameters,
            deadline_parameter: quote!(#deadline: impl ::core::convert::Into<::uicom::Deadline>),
            deadline,
            encode,
            read: quote!(#[inline(always)] |#input, #room| #message::decode_to(#input, #room)),
            outcome: returns(quote!(#result)),
            documented: match docs.is_empty() {
                true => quote!(#[doc = "Calls the method of this name."] #(#cfgs)* #[inline]),
                false => quote!(#(#docs)* #(#cfgs)* #[inline]),
            },
            timed: like(method, "with a deadline"),
            future: like(method, "as a future"),
        }
    }
}

fn returns(ty: TokenStream) -> TokenStream {
    quote!(::core::result::Result<#ty, ::uicom::CallError>)
}

/// The attributes of a function that differs from the plain one as `how` says.
fn like(method: &Method, how: &str) -> TokenStream {
    let (cfgs, doc) = (
        &method.cfgs,
        format!("Like [`Self::{}`], {how}.", method.name.unraw()),
    );
    quote!(#[doc = #doc] #(#cfgs)* #[inline])
}

fn functions(service: &ItemTrait, method: &Method) -> TokenStream {
    let Pieces {
        constant,
        parameters,
        deadline,
        deadline_parameter,
        encode,
        read,
        outcome,
        documented,
        timed,
        future,
    } = Pieces::of(service, method);
    let (name, [name_until, name_async, start_name]) = (&method.name, method.variants());
    let (result, never) = (method.result_with("'_"), quote!(::uicom::Deadline::Never));

    match method.style {
        Style::Subscription => {
            let subscription = returns(quote!(::uicom::Subscription<#result>));
            quote! {
                #documented
                pub fn #name(&self, #parameters) -> #subscription {
                    self.0.subscribe(#constant, #never, #encode)
                }

                #timed
                pub fn #name_until(&self, #parameters #deadline_parameter) -> #subscription {
                    self.0.subscribe(#constant, #deadline.into(), #encode)
                }

                #future
                pub async fn #name_async(&self, #parameters) -> #subscription {
                    self.0.subscribe_async(#constant, #encode).await
                }
            }
        }
        Style::OneWay => quote! {
            #documented
            pub fn #name(&self, #parameters) -> #outcome {
                self.0.notify(#constant, #never, #encode)
            }

            #timed
            pub fn #name_until(&self, #parameters #deadline_parameter) -> #outcome {
                self.0.notify(#constant, #deadline.into(), #encode)
            }

            #future
            pub async fn #name_async(&self, #parameters) -> #outcome {
                self.0.notify_async(#constant, #encode).await
            }
        },
        Style::Immediate | Style::Deferred => {
            let started = like(method, "without waiting for the result");
            let later = method.result_with("'result");
            let pending = returns(quote!(::uicom::Pending<#later>));
            let call_started = local("started");
            let (lifetime, borrow, collect) = match method.result_borrows() {
                true => (
                    quote!(<'result>),
                    quote!(&mut),
                    quote!(#call_started.wait_borrowed_async(&mut self.0).await),
                ),
                false => (
                    quote!(),
                    quote!(&),
                    quote!(self.0.collect_async(#call_started, #read).await),
                ),
            };
            quote! {
                #documented
                pub fn #name(&mut self, #parameters) -> #outcome {
                    self.0.call(#constant, #never, #encode, #read)
                }

                #timed
                pub fn #name_until(&mut self, #parameters #deadline_parameter) -> #outcome {
                    self.0.call(#constant, #deadline.into(), #encode, #read)
                }

                #started
                pub fn #start_name #lifetime(&self, #parameters) -> #pending {
                    self.0.start(#constant, #encode)
                }

                #future
                pub async fn #name_async(#borrow self, #parameters) -> #outcome {
                    let #call_started = self.0.start_async(#constant, #encode).await?;
                    #collect
                }
            }
        }
    }
}
