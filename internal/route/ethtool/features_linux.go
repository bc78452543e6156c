package ethtool

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
)

// A Feature is the kernel's name for an offload, as ethtool -K takes it.
type Feature string

// The offloads by which a card joins received packets.
const (
	LRO         Feature = "rx-lro"
	HardwareGRO Feature = "rx-gro-hw"
)

const (
	// maxFeatures is four times what Linux has. The kernel writes every name,
	// whatever room it is offered, so the count is checked first.
	maxFeatures = 256
	blockBits   = 32
	// featureSet is ETH_SS_FEATURES, and nameLength is ETH_GSTRING_LEN.
	featureSet, nameLength = 4, 32
)

// stringCount is the kernel's struct ethtool_sset_info, for one set.
type stringCount struct {
	command, _ uint32
	sets       uint64
	count, _   uint32
}

// featureNames is the kernel's struct ethtool_gstrings.
type featureNames struct {
	command, set, count uint32
	names               [maxFeatures][nameLength]byte
}

// featureStates is the kernel's struct ethtool_gfeatures.
type featureStates struct {
	command, count uint32
	blocks         [maxFeatures / blockBits]struct{ _, requested, _, _ uint32 }
}

// featureChanges is the kernel's struct ethtool_sfeatures.
type featureChanges struct {
	command, count uint32
	blocks         [maxFeatures / blockBits]struct{ valid, requested uint32 }
}

// features lists the kernel's features by bit number, which differs between releases.
func (d *Device) features() ([]Feature, error) {
	size := stringCount{command: unix.ETHTOOL_GSSET_INFO, sets: 1 << featureSet}
	if err := ask(d, &size); err != nil {
		return nil, err
	}
	if size.count > maxFeatures {
		return nil, fmt.Errorf("the kernel has %d features, and there is room for %d", size.count, maxFeatures)
	}
	list := featureNames{command: unix.ETHTOOL_GSTRINGS, set: featureSet, count: size.count}
	if err := ask(d, &list); err != nil {
		return nil, err
	}
	features := make([]Feature, size.count)
	for bit := range features {
		features[bit] = Feature(unix.ByteSliceToString(list.names[bit][:]))
	}
	return features, nil
}

// Requested returns those of the features that are set to on. The kernel may be
// keeping one of them off for now, because of another setting.
func (d *Device) Requested(features ...Feature) (on []Feature, err error) {
	all, err := d.features()
	if err != nil {
		return nil, err
	}
	states := featureStates{command: unix.ETHTOOL_GFEATURES, count: maxFeatures / blockBits}
	if err := ask(d, &states); err != nil {
		return nil, err
	}
	for bit, f := range all {
		if slices.Contains(features, f) && states.blocks[bit/blockBits].requested&(1<<(bit%blockBits)) != 0 {
			on = append(on, f)
		}
	}
	return on, nil
}

// Request sets the features to on, and leaves all others. It needs CAP_NET_ADMIN.
func (d *Device) Request(features ...Feature) error {
	all, err := d.features()
	if err != nil {
		return err
	}
	changes := featureChanges{command: unix.ETHTOOL_SFEATURES, count: uint32(len(all)+blockBits-1) / blockBits}
	for bit, f := range all {
		if block := &changes.blocks[bit/blockBits]; slices.Contains(features, f) {
			block.valid |= 1 << (bit % blockBits)
			block.requested = block.valid
		}
	}
	return ask(d, &changes)
}
