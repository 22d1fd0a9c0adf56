// Describes the API to clients such as grpcurl.
import { readFileSync } from "node:fs";
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema, FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { ReflectionService } from "@grpc/reflection";

type Definition = ConstructorParameters<typeof ReflectionService>[0][string];

export function reflection(): ReflectionService {
  return new ReflectionService({ topofit: compiled("topofit"), health: compiled("health") });
}

/** By buf, since the descriptors that proto-loader derives misname map entries, and Go clients reject them. */
function compiled(name: string): Definition {
  const bytes = readFileSync(new URL(`../../proto/descriptors/${name}.binpb`, import.meta.url));
  const { file } = fromBinary(FileDescriptorSetSchema, bytes);
  // Reflection reads nothing else of a definition.
  return {
    fileDescriptorProtos: file.map((each) => Buffer.from(toBinary(FileDescriptorProtoSchema, each))),
  } as Definition;
}
