FROM python:3.11-slim

# The package index that torch comes from, which chooses its build. Empty is pip's default index, whose Linux
# build has CUDA and also runs without a GPU. PyTorch's CPU index gives an image that is gigabytes smaller.
ARG TORCH_INDEX=""

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/opt/venv/bin:$PATH
WORKDIR /src

# Dependencies have layers of their own, so that a change to the code does not fetch them again.
COPY constraints.txt ./
RUN python -m venv /opt/venv \
    && pip install --constraint constraints.txt ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} --no-deps torch
COPY pyproject.toml ./
RUN python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' > requirements.txt \
    && pip install --constraint constraints.txt --requirement requirements.txt

COPY README.md ./
COPY app app
COPY migrations migrations
COPY models models
COPY src src
RUN pip install --no-deps . \
    && useradd --uid 10001 --create-home tastegraph \
    && install -d -o tastegraph /data

USER 10001
WORKDIR /data
ENV TASTEGRAPH_HOME=/data NUMBA_CACHE_DIR=/data/kernels
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz', timeout=4)"]
ENTRYPOINT ["tastegraph"]
CMD ["serve", "--host", "0.0.0.0"]
