package client

import (
	"context"

	"github.com/cellactor/cellactor/commands"
	"github.com/cellactor/cellactor/events"
)

// RecordImage gives a tag an image whose trees have been saved in FileStore("").
func (c *Client) RecordImage(ctx context.Context, image events.LoadedImage, options WriteOptions) (commands.Reply, error) {
	return command(asBegun(ctx), c, commands.RecordImage, image, options)
}

// DeleteImage removes a loaded tag. It is refused as Conflict while a pod needs the image.
func (c *Client) DeleteImage(ctx context.Context, name string, options WriteOptions) (commands.Reply, error) {
	return command(ctx, c, commands.DeleteImage, commands.ImageName{Name: name}, options)
}

// Images lists the loaded images by name.
func (c *Client) Images(ctx context.Context) ([]commands.Image, error) {
	images, err := valueOf(request[commands.Images](ctx, c, commands.ListImages, nil, struct{}{}))
	return images.Items, err
}
