# The service, the operator and the commands. From the repository's root:
#   docker build -f deploy/Dockerfile -t REGISTRY/topofit:0.1.0 .
FROM node:22-slim AS build
WORKDIR /app
COPY package.json package-lock.json tsconfig.json asconfig.json bundle.js ./
COPY assembly assembly
COPY src src
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM node:22-slim
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY proto proto
USER 65532:65532
ENTRYPOINT ["node", "/app/dist/bin/topofit.js"]
