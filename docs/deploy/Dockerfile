# From the top of the source tree: docker build -f docs/deploy/Dockerfile -t ringprof:0.1.0 .
FROM debian:12 AS build
COPY . /src
WORKDIR /src
RUN tools/package/build -o /packages tarball \
    && mkdir /ringprof && tar -xf /packages/*.tar.gz -C /ringprof --strip-components=1

# The tarball carries its libraries and certificates, so any image with a recent glibc will do.
FROM debian:12-slim
COPY --from=build /ringprof/bin /usr/local/bin
COPY --from=build /ringprof/lib /usr/local/lib
COPY --from=build /ringprof/share/doc /usr/local/share/doc
RUN ldconfig && install -d -o 4040 -g 4040 -m 3777 /rings \
    && install -d -o 4040 -g 4040 -m 700 /var/spool/ringprof
USER 4040:4040
ENTRYPOINT ["ringprof-exporter", "--dir", "/rings"]
CMD ["--spool", "/var/spool/ringprof"]
