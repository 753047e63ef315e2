# One file for two images. Home Assistant's Supervisor sets BUILD_VERSION, and so gets the add-on.
ARG BUILD_VERSION

FROM python:3.15-slim AS build
RUN pip install --no-cache-dir uv
COPY . /source
RUN cd /source && UV_PROJECT_ENVIRONMENT=/opt/speakerd uv sync --frozen --no-dev --no-editable --extra postgres --compile-bytecode

FROM python:3.15-slim AS image
RUN useradd --system --uid 10300 --home-dir /data speakerd && install -d -o speakerd -m 700 /data
COPY --from=build /opt/speakerd /opt/speakerd
ENV PATH=/opt/speakerd/bin:$PATH XDG_DATA_HOME=/data SPEAKERD_METRICS=9464
USER speakerd
VOLUME /data
HEALTHCHECK --start-period=120s CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:9464/health', timeout=5)"]
ENTRYPOINT ["speakerd"]
CMD ["run"]

# It starts as root, to take over the Supervisor's folder, and then becomes the same user.
FROM image AS image-addon
USER root
CMD ["addon", "--host", "0.0.0.0", "--user", "speakerd"]

FROM image${BUILD_VERSION:+-addon}
