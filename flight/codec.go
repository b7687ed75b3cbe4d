package flight

import (
	"encoding/binary"
	"io"

	arrowflight "github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// codec spares the bodies of batches protobuf's copies, and leaves the rest to it.
type codec struct{ encoding.CodecV2 }

// Marshal passes encoded messages through.
func (c codec) Marshal(value any) (mem.BufferSlice, error) {
	if encoded, ok := value.(mem.BufferSlice); ok {
		return encoded, nil
	}
	return c.CodecV2.Marshal(value)
}

// Unmarshal copies a body once. Protobuf would first join the whole message, which can be a whole upload.
func (c codec) Unmarshal(data mem.BufferSlice, value any) error {
	message, ok := value.(*arrowflight.FlightData)
	if !ok || len(data) == 1 {
		return c.CodecV2.Unmarshal(data, value)
	}
	reader := data.Reader()
	defer reader.Close()
	var others, body []byte
	for reader.Remaining() > 0 {
		tag, tagErr := binary.ReadUvarint(reader)
		size, sizeErr := binary.ReadUvarint(reader)
		number, kind := protowire.DecodeTag(tag)
		if tagErr != nil || sizeErr != nil || kind != protowire.BytesType || size > uint64(reader.Remaining()) {
			return c.CodecV2.Unmarshal(data, value)
		}
		field := make([]byte, size)
		if _, err := io.ReadFull(reader, field); err != nil {
			return err
		}
		if number == bodyField {
			body = field
		} else {
			others = protowire.AppendBytes(protowire.AppendVarint(others, tag), field)
		}
	}
	err := c.CodecV2.Unmarshal(mem.BufferSlice{mem.SliceBuffer(others)}, message)
	message.DataBody = body
	return err
}
