//! `derive(Message)`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, Ident, Lifetime, Member, Result, parse_quote};

/// The three things that a struct's or a variant's fields contribute.
struct Record {
    /// An expression for its `Shape`.
    shape: TokenStream,
    /// A match arm's pattern, and the statements that encode what it binds.
    pattern: TokenStream,
    encode: TokenStream,
    /// An expression that decodes it.
    decode: TokenStream,
    /// Statements that decode it into the room that `fields` stands for.
    decode_large: TokenStream,
}

pub(crate) fn expand(item: DeriveInput) -> Result<TokenStream> {
    let lifetime = Lifetime::new("'__message", Span::mixed_site());
    let message = quote!(::uicom::Message<#lifetime>);
    let (input, output) = (local("input"), local("output"));

    let (room, parts) = (local("room"), local("fields"));

    let (shape, encode, decode, decode_large) = match &item.data {
        Data::Struct(data) => {
            let Record {
                shape,
                pattern,
                encode,
                decode,
                decode_large,
            } = record(None, &data.fields, &message);
            (
                shape,
                quote!(#pattern => { #encode }),
                quote!(::core::result::Result::Ok(#decode)),
                decode_large,
            )
        }
        Data::Enum(data) => {
            let tag = match data.variants.len() {
                ..=0x100 => quote!(u8),
                0x101..=0x1_0000 => quote!(u16),
                _ => {
                    return Err(Error::new(
                        item.ident.span(),
                        "a message can have at most 65,536 variants",
                    ));
                }
            };
            let tag = quote!(<::core::primitive::#tag as #message>);
            let (mut shapes, mut encodes, mut decodes) = (vec![], vec![], vec![]);
            let mut large_decodes = vec![];
            for (position, variant) in data.variants.iter().enumerate() {
                let position = proc_macro2::Literal::usize_unsuffixed(position);
                let (name, label) = (&variant.ident, variant.ident.unraw().to_string());
                let Record {
                    shape,
                    pattern,
                    encode,
                    decode,
                    decode_large,
                } = record(Some(name), &variant.fields, &message);
                shapes.push(quote!(::uicom::internal::Part::new(#label, #shape)));
                encodes.push(quote!(#pattern => { #tag::encode(&#position, #output)?; #encode }));
                decodes.push(quote!(#position => ::core::result::Result::Ok(#decode),));
                large_decodes.push(quote!(#position => { #decode_large }));
            }
            let by_tag = |arms: Vec<TokenStream>| {
                quote!(match #tag::decode(#input)? {
                    #(#arms)*
                    _ => ::core::result::Result::Err(::uicom::Error::Malformed),
                })
            };
            (
                quote!(::uicom::message::Shape::of_variants(#tag::SHAPE, false, &[#(#shapes),*])),
                quote!(#(#encodes)*),
                by_tag(decodes),
                by_tag(large_decodes),
            )
        }
        Data::Union(data) => {
            let cause =
                "a union cannot be a message, since nothing says which field it holds; use an enum";
            return Err(Error::new(data.union_token.span, cause));
        }
    };

    let mut generics = item.generics.clone();
    let borrowed = item
        .generics
        .lifetimes()
        .map(|parameter| &parameter.lifetime);
    for parameter in generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(#message));
    }
    generics
        .params
        .insert(0, parse_quote!(#lifetime: #(#borrowed)+*));
    let (parameters, _, conditions) = generics.split_for_impl();
    let (name, (_, arguments, _)) = (&item.ident, item.generics.split_for_impl());
    let called = name.unraw().to_string();
    Ok(quote! {
        #[automatically_derived]
        impl #parameters #message for #name #arguments #conditions {
            const SHAPE: ::uicom::message::Shape = #shape.called(#called);

            #[inline]
            fn encode(
                &self,
                #output: &mut ::uicom::message::Encoder<'_>,
            ) -> ::core::result::Result<(), ::uicom::Error> {
                match *self { #encode }
            }

            #[inline]
            fn decode(
                #input: &mut ::uicom::message::Decoder<#lifetime>,
            ) -> ::core::result::Result<Self, ::uicom::Error> {
                #decode
            }

            #[inline]
            #[allow(unreachable_code)]
            fn decode_large<'__room>(
                #input: &mut ::uicom::message::Decoder<#lifetime>,
                #room: &'__room mut ::core::mem::MaybeUninit<Self>,
            ) -> ::core::result::Result<::uicom::internal::Decoded<'__room, Self>, ::uicom::Error> {
                let #parts = ::uicom::internal::Fields::new(#room);
                #decode_large
            }
        }
    })
}

fn record(variant: Option<&Ident>, fields: &Fields, message: &TokenStream) -> Record {
    let (input, output) = (local("input"), local("output"));
    let path = variant.map_or(quote!(Self), |name| quote!(Self::#name));
    let label = variant.map_or("struct".into(), |name| name.unraw().to_string());
    let members: Vec<_> = fields.members().collect();
    let labels = members.iter().map(|member| match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(_) => String::new(),
    });
    let values: Vec<_> = (0..members.len())
        .map(|index| format_ident!("field{index}", span = Span::mixed_site()))
        .collect();
    let types: Vec<_> = fields
        .iter()
        .map(|syn::Field { ty, .. }| quote_spanned!(ty.span()=> <#ty as #message>))
        .collect();
    // The `unsafe` here is sound because each field is decoded once, at an offset that no other
    // overlaps, and all of them are then handed over.
    let (parts, layouts, room) = (local("fields"), local("layouts"), local("room"));
    let offsets = members
        .iter()
        .enumerate()
        .map(|(index, member)| match variant {
            None => quote!(::core::mem::offset_of!(Self, #member)),
            Some(_) => quote!(::uicom::internal::packed_offset(#layouts, #index)),
        });
    let plain_types = fields.iter().map(|field| &field.ty);
    let (start, end) = match variant {
        None => (quote!(), quote!(unite((#(#values,)*)))),
        Some(_) => (
            quote!(let #layouts: &[::core::alloc::Layout] = &[#(::core::alloc::Layout::new::<#plain_types>()),*];),
            quote!(rearrange(move || #path { #(#members: #values.take()),* })),
        ),
    };
    Record {
        decode_large: quote! {
            #start
            #(let #values = unsafe {
                #parts.decode(#offsets, #input, |#input, #room| #types::decode_to(#input, #room))
            }?;)*
            ::core::result::Result::Ok(unsafe { #parts.#end })
        },
        shape: quote!(::uicom::message::Shape::of_fields(#label, false, &[
            #(::uicom::internal::Part::new(#labels, #types::SHAPE)),*
        ])),
        pattern: quote!(#path { #(#members: ref #values),* }),
        encode: quote!(#(#types::encode(#values, #output)?;)* ::core::result::Result::Ok(())),
        decode: quote!(#path { #(#members: #types::decode(#input)?),* }),
    }
}

/// A name that the user's own cannot clash with.
pub(crate) fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}
