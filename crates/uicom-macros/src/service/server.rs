//! Writing a service's server.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Ident, ItemTrait};

use super::client::as_message;
use super::method::{Argument, Method, Parameter, Style};
use crate::message::local;

/// How many requests of `async` methods run at once, unless the server says otherwise.
const DEFAULT_CONCURRENCY: usize = 16;

pub(super) fn write(service: &ItemTrait, methods: &[Method]) -> TokenStream {
    let (visibility, name) = (&service.vis, &service.ident);
    let (server, client) = (format_ident!("{name}Server"), super::client::name(service));
    let doc = format!(
        "An implementation of [`{}`], ready to be served.",
        name.unraw()
    );
    let (request, key, inner) = (local("request"), local("key"), local("inner"));
    let arms = methods
        .iter()
        .map(|method| arm(&client, method, dispatch(name, method)));
    let pick = quote! {
        match #request.key() {
            #(#arms)*
            _ => #request.refuse_unknown(#client::METHODS),
        }
    };

    let record = super::record::serves(service, methods);
    let is_async = methods.iter().any(|method| method.is_async);
    let constant = is_async.then(|| quote!(const CONCURRENCY: usize));
    let default = is_async.then(|| quote!(= #DEFAULT_CONCURRENCY));
    let argument = is_async.then(|| quote!(CONCURRENCY));
    let ty = quote!(#server<Implementation, #argument>);
    let (async_items, async_impls) = match is_async {
        false => (quote!(), quote!()),
        true => {
            let items = quote! {
                const IS_ASYNC: bool = true;

                fn run_on(
                    &mut self,
                    executor: ::uicom::internal::Executor<'_>,
                ) -> impl ::core::future::Future<Output = ()> {
                    executor.run::<Self, CONCURRENCY>(self)
                }
            };
            let is_async = methods.iter().filter(|method| method.is_async);
            let keys = is_async
                .clone()
                .map(|method| arm(&client, method, quote!(true)));
            let jobs = is_async.map(|method| arm(&client, method, run_job(name, method)));
            let job = local("job");
            let impls = quote! {
                #[allow(dead_code)]
                impl<Implementation, #constant> #ty {
                    /// Runs at most `N` requests of `async` methods at once.
                    pub fn with_concurrency<const N: usize>(self) -> #server<Implementation, N> {
                        #server(self.0)
                    }
                }

                impl<Implementation: #name, #constant> ::uicom::internal::AsyncService for #ty {
                    fn is_async(#key: u64) -> bool {
                        match #key {
                            #(#keys)*
                            _ => false,
                        }
                    }

                    // An `async fn` would keep a second copy of the job.
                    #[allow(unused_mut, unused_variables, clippy::manual_async_fn)]
                    fn run(
                        &self,
                        mut #job: ::uicom::internal::Job<'_>,
                    ) -> impl ::core::future::Future<Output = ()> {
                        async move {
                            let #inner = &self.0;
                            match #job.key() {
                                #(#jobs)*
                                _ => {}
                            }
                        }
                    }

                    #[inline(always)]
                    #[allow(unused_variables)]
                    fn dispatch_shared<'__call>(
                        &self,
                        #request: impl ::uicom::internal::Incoming<'__call>,
                    ) {
                        let #inner = &self.0;
                        #pick
                    }

                    fn on_joined_shared(&self, caller: &::uicom::Caller) {
                        #record
                        #name::client_joined(&self.0, caller);
                    }

                    fn on_left_shared(&self, caller: &::uicom::Caller, reason: ::uicom::Error) {
                        #name::client_left(&self.0, caller, reason);
                    }
                }
            };
            (items, impls)
        }
    };
    let (dispatch, borrow) = match is_async {
        true => (
            quote!(::uicom::internal::AsyncService::dispatch_shared(self, #request)),
            quote!(&),
        ),
        false => (quote!(let #inner = &mut self.0; #pick), quote!(&mut)),
    };
    quote! {
        #[doc = #doc]
        #[derive(Clone, Copy, Debug, Default)]
        #visibility struct #server<Implementation, #constant #default>(Implementation);

        #[allow(dead_code)]
        impl<Implementation: #name> #server<Implementation> {
            /// Wraps an implementation.
            pub const fn new(implementation: Implementation) -> Self {
                Self(implementation)
            }
        }

        #[allow(dead_code)]
        impl<Implementation: #name, #constant> #ty {
            /// Gives the implementation back.
            pub fn into_inner(self) -> Implementation {
                self.0
            }
        }

        impl<Implementation, #constant> ::core::ops::Deref for #ty {
            type Target = Implementation;

            fn deref(&self) -> &Implementation {
                &self.0
            }
        }

        impl<Implementation, #constant> ::core::ops::DerefMut for #ty {
            fn deref_mut(&mut self) -> &mut Implementation {
                &mut self.0
            }
        }

        impl<Implementation: #name, #constant> ::uicom::Service for #ty {
            const METHODS: &'static [::uicom::internal::Method] = #client::METHODS;

            #async_items

            #[inline(always)]
            #[allow(unused_variables)]
            fn dispatch<'__call>(&mut self, #request: impl ::uicom::internal::Incoming<'__call>) {
                #dispatch
            }

            fn on_joined(&mut self, caller: &::uicom::Caller) {
                #record
                #name::client_joined(#borrow self.0, caller);
            }

            fn on_left(&mut self, caller: &::uicom::Caller, reason: ::uicom::Error) {
                #name::client_left(#borrow self.0, caller, reason);
            }
        }

        #async_impls
    }
}

/// The arm of a `match` on a key that picks `method`.
fn arm(client: &Ident, method: &Method, body: TokenStream) -> TokenStream {
    let (key, cfgs, constant) = (local("key"), &method.cfgs, method.constant());
    quote!(#(#cfgs)* #key if #key == const { #client::#constant.key() } => #body,)
}

/// The call of the trait's method, given how each argument is passed.
fn call(service: &Ident, method: &Method, pass: impl Fn(&Argument) -> TokenStream) -> TokenStream {
    let (name, inner, caller) = (&method.name, local("inner"), local("caller"));
    let passed = method.parameters.iter().map(|parameter| match parameter {
        Parameter::Argument(argument) => pass(argument),
        Parameter::Caller(ty) => {
            quote_spanned!(ty.span()=> <#ty as ::uicom::internal::IsCaller>::of(#caller))
        }
        Parameter::Continuation => local("later").into_token_stream(),
    });
    quote_spanned!(name.span()=> #service::#name(#inner, #(#passed),*))
}

fn write_result(method: &Method) -> TokenStream {
    let result = as_message(&method.result_with("'_"));
    let (value, output) = (local("value"), local("output"));
    quote!(|#value, #output| #result::encode(#value, #output))
}

/// Runs an `async` method, within a future.
fn run_job(service: &Ident, method: &Method) -> TokenStream {
    let (job, input, caller, result) = (
        local("job"),
        local("input"),
        local("caller"),
        local("result"),
    );
    let names = method.arguments().map(|argument| &argument.name);
    let types = method.arguments().map(|argument| as_message(&argument.ty));
    let read = match method.arguments_borrow() {
        true => quote!(borrowed_arguments),
        false => quote!(arguments),
    };
    let call = call(
        service,
        method,
        |Argument {
             name, by_reference, ..
         }| match by_reference {
            true => quote!(&#name),
            false => quote!(#name),
        },
    );
    let caller = method
        .takes_caller()
        .then(|| quote!(let #caller = &#job.caller();));
    let write = write_result(method);
    quote! {{
        let #result = {
            #caller
            let ::core::option::Option::Some((#(#names,)*)) = #job.#read(|#input| {
                ::core::result::Result::Ok((#(#types::decode(#input)?,)*))
            }) else {
                return;
            };
            #call.await
        };
        #job.answer(&#result, #write)
    }}
}

fn dispatch(service: &Ident, method: &Method) -> TokenStream {
    let (request, later) = (local("request"), local("later"));
    let names: Vec<_> = method.arguments().map(|argument| &argument.name).collect();
    let types = method.arguments().map(|argument| as_message(&argument.ty));
    let input = local("input");
    let (how, later) = match method.style {
        Style::Immediate if method.is_async => ("answer_blocking", None),
        Style::Immediate => ("answer", None),
        Style::OneWay => ("accept", None),
        Style::Deferred => ("defer", Some(&later)),
        Style::Subscription => ("subscribe", Some(&later)),
    };
    let how = Ident::new(how, method.name.span());
    let write = (method.style == Style::Immediate).then(|| write_result(method));
    let read = quote! {
        #[inline(always)]
        move |#input: &mut ::uicom::message::Decoder<'__call>| {
            ::core::result::Result::Ok((#(#types::decode_to(#input, #names)?,)*))
        }
    };
    let call = call(
        service,
        method,
        |Argument {
             name, by_reference, ..
         }| match by_reference {
            true => quote!(&*#name),
            false => quote!(#name.take()),
        },
    );
    // The future must own what it borrows from.
    let call = match method.is_async {
        true => quote!(async move { #call.await }),
        false => call,
    };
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
    let caller = method.takes_caller().then(|| {
        let (caller, room) = (local("caller"), local("room"));
        quote! {
            let #room = &mut ::core::option::Option::None;
            let #caller = #request.caller(#room);
        }
    });
    quote! {
        ::uicom::internal::in_frame_for::<(#(#on_stack,)*), _>(#[inline(always)] move || {
            #caller
            #(let #names = &mut ::core::mem::MaybeUninit::uninit();)*
            #request.#how(#read, move |(#(#names,)*), #later| #call, #write)
        })
    }
}
