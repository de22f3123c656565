//! Writing a service's shared client.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ItemTrait;
use syn::ext::IdentExt;

use super::client::Pieces;
use super::method::{Method, Style};

pub(super) fn write(service: &ItemTrait, methods: &[Method]) -> TokenStream {
    let (visibility, plain) = (&service.vis, super::client::name(service));
    let shared = format_ident!("Shared{}Client", service.ident, span = service.ident.span());
    let doc = format!(
        "Calls the methods of [`{}`] for any number of tasks, threads and futures at once.\n\n\
         It lacks subscriptions and methods whose results borrow, which [`{plain}`] has.",
        service.ident.unraw()
    );
    let functions = methods
        .iter()
        .filter_map(|method| functions(service, method));
    quote! {
        #[doc = #doc]
        #[derive(Debug)]
        #[allow(dead_code)]
        #visibility struct #shared(::uicom::internal::SharedClient);

        #[allow(dead_code, clippy::too_many_arguments)]
        impl #shared {
            /// Calls over what `Pd::reconnecting` gives, or over one plain connection.
            pub fn new(connection: impl ::core::convert::Into<::uicom::Reconnecting>) -> Self {
                Self(::uicom::internal::SharedClient::new(connection.into()))
            }

            #(#functions)*
        }
    }
}

fn functions(service: &ItemTrait, method: &Method) -> Option<TokenStream> {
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
    let (call, call_async, read) = match method.style {
        Style::OneWay => (quote!(notify), quote!(notify_async), None),
        // Both would keep a connection in use that the client must be free to replace.
        Style::Subscription => return None,
        _ if method.result_borrows() => return None,
        Style::Immediate | Style::Deferred => (quote!(call), quote!(call_async), Some(read)),
    };
    let (name, [name_until, name_async, _]) = (&method.name, method.variants());
    Some(quote! {
        #documented
        pub fn #name(&self, #parameters) -> #outcome {
            self.0.#call(#constant, ::uicom::Deadline::Never, #encode, #read)
        }

        #timed
        pub fn #name_until(&self, #parameters #deadline_parameter) -> #outcome {
            self.0.#call(#constant, #deadline.into(), #encode, #read)
        }

        #future
        pub async fn #name_async(&self, #parameters) -> #outcome {
            self.0.#call_async(#constant, #encode, #read).await
        }
    })
}
