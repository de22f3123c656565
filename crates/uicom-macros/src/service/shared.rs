//! Writing a service's shared client.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ItemTrait;
use syn::ext::IdentExt;

use super::functions::Functions;
use super::method::{Method, Style, client_name};

pub(super) fn write(service: &ItemTrait, methods: &[Method]) -> TokenStream {
    let (visibility, plain) = (&service.vis, client_name(service));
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
    let functions = Functions::of(service, method);
    let Functions { read, result, .. } = &functions;
    match method.style {
        Style::OneWay => Some(functions.forward("notify", result, None)),
        // Both would keep a connection in use that the client must be free to replace.
        Style::Subscription => None,
        _ if method.result_borrows() => None,
        Style::Immediate | Style::Deferred => Some(functions.forward("call", result, Some(read))),
    }
}
