# Compiles the guest for an engine whose system or processor is not the host's, as on macOS.
# The context is the repository's root.
ARG BASE_IMAGE=rust:1.95-alpine
FROM ${BASE_IMAGE} AS build
COPY guest /guest
RUN rustc /guest/main.rs --edition=2024 --crate-name=pcc_guest -Copt-level=2 -Cpanic=abort \
      -Cstrip=symbols -Ctarget-feature=+crt-static -o /pcc-guest

FROM scratch
COPY --from=build /pcc-guest /pcc-guest
