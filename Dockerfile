FROM python:3.13-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY dp4sql_proxy dp4sql_proxy
RUN python -m venv /opt/dp4sql && /opt/dp4sql/bin/pip install --no-cache-dir --constraint requirements.lock .

FROM python:3.13-slim-bookworm
# The server's programs are for the mirror. With the backing database's locale, it sorts text the same way.
ARG LOCALE=en_US
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-common locales \
    && echo 'create_main_cluster = false' >> /etc/postgresql-common/createcluster.conf \
    && apt-get install --yes --no-install-recommends postgresql \
    && localedef --inputfile "$LOCALE" --charmap UTF-8 "$LOCALE.UTF-8" \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/dp4sql dp4sql
COPY --from=build /opt/dp4sql /opt/dp4sql
ENV PATH=/opt/dp4sql/bin:$PATH
USER dp4sql
WORKDIR /var/lib/dp4sql
VOLUME /var/lib/dp4sql
EXPOSE 6543
ENTRYPOINT ["dp4sql"]
CMD ["serve"]
