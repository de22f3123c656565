//! Writing what records a service's methods in the ELF files of its clients and servers.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ItemTrait;
use syn::ext::IdentExt;

use super::method::{Method, as_message, client_name};

/// Describes the methods. None of it reaches a program but through [`calls`] and [`serves`].
pub(super) fn interface(service: &ItemTrait, methods: &[Method]) -> TokenStream {
    let (client, name) = (client_name(service), service.ident.unraw().to_string());
    let signatures = methods.iter().map(|method| {
        let (cfgs, constant, style) = (&method.cfgs, method.constant(), method.style.on_wire());
        let name = method.name.unraw().to_string();
        let arguments = method.arguments();
        let arguments = arguments.map(|one| (method.wire_name_of(one), as_message(&one.ty)));
        let parts = arguments.chain([(String::new(), as_message(&method.result_with("'_")))]);
        let parts = parts.map(|(name, ty)| quote!(::uicom::internal::Part::new(#name, #ty::SHAPE)));
        quote! {
            #(#cfgs)*
            ::uicom::internal::record::format::Signature {
                name: #name,
                style: #style,
                key: Self::#constant.key(),
                size: Self::#constant.size(),
                parts: &[#(#parts),*],
            }
        }
    });
    quote! {
        impl ::uicom::internal::record::Interface for #client {
            const MODULE: &'static str = ::core::module_path!();
            const NAME: &'static str = #name;
            const SIGNATURES: &'static [::uicom::internal::record::format::Signature] =
                &[#(#signatures),*];
        }
    }
}

/// A statement for each function that calls `method`. It compiles to no instruction.
pub(super) fn calls(service: &ItemTrait, method: &Method) -> TokenStream {
    let (client, constant) = (client_name(service), method.constant());
    quote!(::uicom::internal::record::calls::<#client, { #client::#constant.key() }>();)
}

/// The same, for a function that every server of `methods` has.
pub(super) fn serves(service: &ItemTrait, methods: &[Method]) -> TokenStream {
    let client = client_name(service);
    let each = methods.iter().map(|method| {
        let (cfgs, constant) = (&method.cfgs, method.constant());
        quote! {
            #(#cfgs)*
            ::uicom::internal::record::serves::<#client, { #client::#constant.key() }>();
        }
    });
    each.collect()
}
